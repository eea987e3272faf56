// The strip: a row for each agent, with its actions above its rewards.

const STRIP_TABLES = ["acted", "reward", "discrete", "continuous"];
const ACTIONS_HEIGHT = 18;
const MOST_BANDS = 8;

function strip(play, scene) {
  const rows = scene.agents.map((name, agent) => {
    const [canvas, label] = [element("canvas"), nameCell(name, "button")];
    const choose = (label.onclick = () => scene.chooseAgent(agent));
    const earned = showNumber(element("data"), play.episode.returns[agent]);
    const row = element("div", "row", label, timeline(canvas, scene, choose), earned);
    row.ariaCurrent = agent === scene.agent;
    scene.onResize(canvas, () => drawRow(canvas, play.strips[agent], play.names[agent], scene));
    return row;
  });
  const note = "Each row has an agent's actions above its rewards, and then its return.";
  const heading = [element("h3", "", "Actions and rewards"), element("p", "note", note)];
  return element("div", "", ...heading, element("div", "strip scrolls", ...rows));
}

function drawRow(canvas, tables, names, scene) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "10px system-ui", textAlign: "center", textBaseline: "middle" });
  const cell = width / (scene.steps + 1);
  const painted = cell > 4 ? cell - 1 : cell;
  const [low, high] = scene.rewardRange;
  const level = (reward) => height - 1 - ((height - ACTIONS_HEIGHT - 3) * (reward - low)) / (high - low || 1);
  tables.get("reward").column().forEach((reward, step) => {
    pen.fillStyle = reward > 0 ? "#1c7c4b" : "#c4552d";
    pen.fillRect(step * cell, level(0), Math.max(painted, 1), level(reward) - level(0));
    const bands = tables.get("acted").at(step) ? actionBands(tables, names, step) : [];
    const thick = ACTIONS_HEIGHT / bands.length;
    bands.forEach(({ colour, text }, i) => {
      pen.fillStyle = colour;
      pen.fillRect(step * cell, i * thick, painted, thick);
      pen.fillStyle = "#1d2530";
      if (thick >= 9 && cell >= 4 + 6 * text.length) pen.fillText(text, step * cell + painted / 2, (i + 0.55) * thick);
    });
  });
}

// A band for each part of an action. A continuous part is darker where it is higher.
function actionBands(tables, names, step) {
  const [discrete, continuous] = ["discrete", "continuous"].map((name) => [...tables.get(name).row(step)]);
  return [
    ...discrete.map((choice, head) => ({ colour: choiceColour(choice), text: String(numberOf(names, head, choice)) })),
    ...continuous.map((x) => ({ colour: `hsl(213 70% ${60 - 32 * x}%)`, text: "" })),
  ].slice(0, MOST_BANDS);
}
