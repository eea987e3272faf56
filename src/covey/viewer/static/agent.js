// The chosen agent: what it chose, expected, earned and saw.

const TRACES_AT_ONCE = 150;
const LONG_PART = 12; // a part with more numbers may run on into the next column
// For each kind of score that a policy gives its choices: a note, and the label of its trace.
const SCORES = {
  values: ["Its value of each action. The bars run from the worst to the best.", "its value"],
  probabilities: ["Its probability of each action.", "its probability"],
  none: ["This policy gives no probabilities.", ""],
};

function agentPanel(play, scene) {
  const heading = (text) => element("h3", "", `What ${scene.agents[scene.agent]} ${text}`);
  return element(
    "div", "agent",
    heading("chose"), element("div", "chose", ...chose(play, scene)),
    heading("earned"), element("div", "earned", ...earned(play, scene)),
    heading("saw"), saw(play, scene),
  );
}

// Reads a column of one of the agent's tables, with gaps where its table of flags `only` is 0.
function column(name, index = 0, only = "") {
  return ({ tables }) => {
    const table = tables.get(name);
    if (!table || index >= table.width) return [];
    return table.column(index).map((x, step) => (!only || tables.get(only).at(step) ? x : NaN));
  };
}

function chose(play, scene) {
  const [{ tables, episode }, names] = [play, play.names[scene.agent]];
  const status = element("p", "action");
  scene.onStep((step) => {
    const taken = `Action ${Array.from(tables.get("action").row(step), rounded).join(", ")}`;
    const idle = step < episode.steps ? "It doesn't act at this step." : "The episode is over.";
    status.textContent = tables.get("acted").at(step) ? taken : idle;
  });
  const kind = ["values", "probabilities"].find((name) => tables.has(name)) ?? "none";
  const parts = [status];
  let first = 0;
  names.heads.forEach((labels, head) => {
    parts.push(...choices(labels, head, first, kind, play, scene));
    first += labels.length;
  });
  names.continuous.forEach((label, i) => parts.push(trace(label, column("bounded", i, "acted"), play, scene)));
  return parts;
}

// One discrete part of the action, whose choices start at column `first` of the tables.
function choices(labels, head, first, kind, { tables, names }, scene) {
  const number = (choice) => numberOf(names[scene.agent], head, choice);
  const [scores, mask, taken] = [kind, "action_mask", "discrete"].map((name) => tables.get(name));
  const rows = labels.map((label, i) => {
    const [swatch, bar, value] = [element("span", "swatch", String(number(i))), element("div", "bar"), element("data")];
    swatch.style.background = choiceColour(i);
    return { bar, value, row: element("div", "row choice", swatch, nameCell(label), bar, value) };
  });
  const list = element("div", "scrolls", ...rows.map(({ row }) => row));
  scene.onStep((step) => {
    const acts = Boolean(tables.get("acted").at(step));
    const isIllegal = (i) => acts && mask?.at(step, first + i) === 0;
    const now = labels.map((_, i) => (acts && scores && !isIllegal(i) ? scores.at(step, first + i) : NaN));
    const [low, high] = kind === "values" ? range([now]) : [0, 1];
    rows.forEach(({ row, bar, value }, i) => {
      row.ariaCurrent = acts && taken.at(step, head) === i;
      row.classList.toggle("illegal", isIllegal(i));
      bar.style.width = Number.isNaN(now[i]) ? 0 : `${1 + (99 * (now[i] - low)) / (high - low || 1)}%`;
      const text = kind === "values" || Number.isNaN(now[i]) ? rounded(now[i]) : `${(100 * now[i]).toFixed(1)}%`;
      showNumber(value, now[i], isIllegal(i) ? "illegal" : text);
    });
    if (acts) reveal(list);
  });
  const chosen = column("discrete", head, "acted");
  const ofChoice = chosen({ tables }).map((i, step) => scores?.at(step, first + i) ?? NaN);
  const [note, label] = SCORES[kind];
  const score = trace(label, () => ofChoice, { tables }, scene);
  score.style.visibility = scores ? "visible" : "hidden"; // it keeps its room, so that columns line up
  const choice = trace("choice", (each) => chosen(each).map(number), { tables }, scene);
  return [element("p", "note", note), list, choice, score];
}

function earned(play, scene) {
  const soFar = (each) => {
    let sum = 0;
    return [0, ...column("reward")(each)].map((reward) => (sum += reward));
  };
  const infos = [...play.tables.keys()].filter((name) => name.startsWith("infos/"));
  return [
    trace("reward", column("reward"), play, scene),
    trace("return so far", soFar, play, scene),
    ...infos.map((name) => trace(name.slice("infos/".length), column(name), play, scene)),
  ];
}

function saw(play, scene) {
  const box = element("div", "parts saw");
  for (const [name, table] of play.tables) {
    if (name.startsWith("image_")) box.append(element("section", "", ...seenImage(table, scene)));
  }
  const more = element("button", "", "Show more");
  const waiting = [...play.names[scene.agent].observation.entries()];
  let section = null;
  more.onclick = () => {
    for (const [index, [part, label]] of waiting.splice(0, TRACES_AT_ONCE)) {
      if (section?.dataset.part !== part) {
        section = box.appendChild(element("section", "", element("h4", "", part)));
        section.dataset.part = part;
      }
      section.append(trace(label, column("observation", index, "present"), play, scene));
      section.classList.toggle("long", section.children.length > LONG_PART);
    }
    more.hidden = !waiting.length;
  };
  more.onclick();
  return element("div", "", box, more);
}
