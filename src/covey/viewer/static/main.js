// Holds what is chosen, and answers the controls.

const replay = JSON.parse(document.getElementById("replay").textContent);
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const chosen = { episode: 0, agent: 0, step: 0, sortedBy: 0 };
const letter = (policy) => String.fromCharCode(65 + policy);
let [scene, ranking, timer, latestRequest] = [null, [], null, 0];

// All that is on show for one episode and one agent. A play is one policy's part of it.
class Scene {
  constructor(plays) {
    Object.assign(this, { plays, seek, agent: chosen.agent, episode: chosen.episode, agents: replay.agents, pictures: replay.pictures });
    this.steps = Math.max(...plays.map((play) => play.episode.steps));
    this.rewardRange = range([[0], ...plays.flatMap((play) => play.strips.map((x) => x.get("reward").numbers))]);
    this.updates = [];
    this.drawings = new Map();
    this.resizes = new ResizeObserver((all) => all.forEach(({ target }) => this.drawings.get(target)()));
  }

  chooseAgent(agent) {
    if (agent !== chosen.agent) choose({ agent });
  }

  onStep(update) {
    this.updates.push(update);
    update(Math.min(chosen.step, this.steps));
  }

  onResize(target, draw) {
    this.drawings.set(target, draw);
    this.resizes.observe(target);
  }
}

async function loadPlay(policy, number) {
  const episode = policy.episodes[chosen.episode];
  const [tables, places, ...strips] = await Promise.all([
    unpackAll(episode.agents[chosen.agent]),
    episode.places && unpack(episode.places),
    ...episode.agents.map((packed) => unpackAll(packed, STRIP_TABLES)),
  ]);
  const title = replay.policies.length > 1 ? `${letter(number)}: ${policy.name}` : policy.name;
  return { title, episode, tables, places, strips, names: policy.names.map((i) => replay.names[i]) };
}

async function choose(change) {
  Object.assign(chosen, change);
  const request = ++latestRequest;
  main.ariaBusy = true;
  byId("agent").selectedIndex = chosen.agent;
  listEpisodes();
  const plays = await Promise.all(replay.policies.map(loadPlay));
  if (request !== latestRequest) return;
  const [scrolled, top, height] = [main.querySelector(".strip")?.scrollTop, scrollY, main.offsetHeight];
  scene?.resizes.disconnect();
  scene = new Scene(plays);
  main.style.minHeight = `${height}px`; // or the page would jump while the pictures load
  main.replaceChildren(...plays.map((play) => policyColumn(play, scene)));
  scrollTo(0, top);
  for (const rows of main.querySelectorAll(".strip")) reveal(rows, scrolled);
  byId("scrubber").max = scene.steps;
  seek(chosen.step);
  main.ariaBusy = false;
}

function listEpisodes() {
  const side = replay.sides.find((agents) => agents.includes(chosen.agent));
  const meanReturn = ({ returns }) => side.reduce((sum, agent) => sum + returns[agent], 0) / side.length;
  const returns = replay.policies.map((policy) => policy.episodes.map(meanReturn));
  const keys = returns[chosen.sortedBy];
  ranking = [...keys.keys()].sort((a, b) => keys[a] - keys[b]);
  const heads = replay.policies.map((policy, sortedBy) => {
    const head = element("th", "", element("button", "plain", returns.length > 1 ? letter(sortedBy) : "Return"));
    head.ariaSort = returns.length > 1 && sortedBy === chosen.sortedBy ? "ascending" : null;
    return Object.assign(head, { title: policy.name, onclick: () => choose({ sortedBy }) });
  });
  const rows = ranking.map((episode) => {
    const cells = [element("button", "plain", String(episode)), ...returns.map((x) => showNumber(element("data"), x[episode]))];
    const row = element("tr", "", ...cells.map((cell) => element("td", "", cell)));
    return Object.assign(row, { ariaCurrent: episode === chosen.episode, onclick: () => choose({ episode, step: 0 }) });
  });
  byId("episodes").replaceChildren(element("tr", "", element("th", "", "Episode"), ...heads), ...rows);
  reveal(byId("episodes").parentElement);
  const name = replay.agents[chosen.agent];
  const whose = side.length === 1 ? `The return of ${name}.` : `The mean return of the ${side.length} agents on ${name}'s side.`;
  byId("ranking").textContent = replay.sample ? `${whose} Actions are sampled.` : whose;
}

function seek(step) {
  if (!scene) return;
  chosen.step = byId("scrubber").value = Math.max(0, Math.min(step, scene.steps));
  byId("clock").value = `Step ${chosen.step} of ${scene.steps}`;
  main.style.setProperty("--now", `${(100 * (chosen.step + 0.5)) / (scene.steps + 1)}%`);
  for (const update of scene.updates) update(chosen.step);
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  if (isPlaying && chosen.step === scene?.steps) seek(0);
  const tick = () => (chosen.step < scene.steps ? seek(chosen.step + 1) : setPlaying(false));
  timer = isPlaying && scene ? setInterval(tick, 1000 / replay.rate / byId("speed").value) : null;
  byId("play").textContent = timer ? "Pause" : "Play";
}

function pauseAt(step) {
  setPlaying(false);
  seek(step);
}

const next = (list, current, by) => list.at((list.indexOf(current) + by) % list.length);
const KEYS = {
  " ": () => setPlaying(!timer),
  arrowleft: (stride) => pauseAt(chosen.step - stride),
  arrowright: (stride) => pauseAt(chosen.step + stride),
  home: () => pauseAt(0),
  end: () => pauseAt(Infinity),
  j: () => choose({ agent: next([...replay.agents.keys()], chosen.agent, 1) }),
  k: () => choose({ agent: next([...replay.agents.keys()], chosen.agent, -1) }),
  n: () => choose({ episode: next(ranking, chosen.episode, 1), step: 0 }),
  p: () => choose({ episode: next(ranking, chosen.episode, -1), step: 0 }),
};

document.onkeydown = (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event.shiftKey ? 10 : 1);
};
document.onkeyup = (event) => event.key !== " "; // or Space would also press the focused button
byId("play").onclick = () => setPlaying(!timer);
byId("back").onclick = () => pauseAt(chosen.step - 1);
byId("forward").onclick = () => pauseAt(chosen.step + 1);
byId("scrubber").oninput = ({ target }) => pauseAt(target.valueAsNumber);
byId("speed").onchange = () => setPlaying(Boolean(timer));
byId("agent").onchange = ({ target }) => choose({ agent: target.selectedIndex });
byId("agent").append(...replay.agents.map((name) => new Option(name)));
document.title = document.querySelector("h1").textContent = replay.environment;
choose({});
