// One policy's column: its picture, its strip and the chosen agent.

function policyColumn(play, scene) {
  const { steps, metrics, cut } = play.episode;
  const facts = [`Episode ${scene.episode}: ${steps} step${steps === 1 ? "" : "s"}${cut ? ", then cut short" : ""}`];
  for (const [name, x] of Object.entries(metrics)) facts.push(`${name} ${rounded(x)}`);
  const left = element("div", "", ...(play.episode.pictures.length ? [picture(play, scene)] : []), strip(play, scene));
  return element(
    "section", "policy",
    element("h2", "", play.title),
    element("p", "note", facts.join(" \u00b7 ")),
    element("div", "", left, agentPanel(play, scene)),
  );
}

// Where the environment says where its agents are drawn, a ring marks the chosen one.
function picture({ episode, places }, scene) {
  const [image, marker] = [element("img"), element("div", "marker")];
  image.alt = "The environment at this step";
  marker.hidden = !places;
  let now = [];
  scene.onStep((step) => {
    const shown = Math.min(step, episode.steps);
    image.src = `data:image/webp;base64,${scene.pictures[episode.pictures[shown]]}`;
    now = places?.row(shown) ?? [];
    marker.style.left = `${100 * now[2 * scene.agent]}%`;
    marker.style.top = `${100 * now[2 * scene.agent + 1]}%`;
  });
  image.onclick = ({ offsetX, offsetY }) => {
    const gap = (i) => Math.hypot(now[2 * i] * image.width - offsetX, now[2 * i + 1] * image.height - offsetY);
    if (places) scene.chooseAgent([...scene.agents.keys()].reduce((a, b) => (gap(b) < gap(a) ? b : a)));
  };
  return element("div", "picture", image, marker);
}
