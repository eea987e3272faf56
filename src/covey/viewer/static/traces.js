// One number over a whole episode, as a line, with its value at the current step.

const MOST_POINTS = 500;

// `read` takes a play, and gives the number at each step. Policies share a scale.
function trace(label, read, play, scene) {
  const numbers = read(play);
  const [low, high] = range(scene.plays.map(read));
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 -0.15 ${scene.steps + 1} 1.3`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", outline(numbers.map((x) => 0.5 + ((high + low) / 2 - x) / (high - low || 1))));
  svg.append(path);
  const [line, value] = [timeline(svg, scene), element("data")];
  line.title = `From ${rounded(low)} to ${rounded(high)}`;
  scene.onStep((step) => showNumber(value, numbers[step]));
  return element("div", "row trace", nameCell(label), line, value);
}

// A long episode's steps are taken in stretches, and each keeps its extremes. NaN leaves a gap.
function outline(heights) {
  const stretch = Math.ceil(heights.length / MOST_POINTS);
  let [path, isJoined] = ["", false];
  for (let step = 0; step < heights.length; step += stretch) {
    const [top, bottom] = range([heights.slice(step, step + stretch)]);
    const line = `${step} ${top.toFixed(3)}V${bottom.toFixed(3)}H${Math.min(step + stretch, heights.length)}`;
    if (top <= bottom) path += (isJoined ? "L" : "M") + line;
    isJoined = top <= bottom;
  }
  return path;
}

// An image that the agent saw: in colour if it has three channels, and otherwise each in grey.
function seenImage(table, scene) {
  const [height, width, channels] = table.shape;
  const [low, high] = range([table.numbers]);
  const sources = channels === 3 ? [[0, 1, 2]] : Array.from({ length: channels }, (_, i) => [i, i, i]);
  return sources.map((source) => {
    const canvas = Object.assign(element("canvas"), { width, height });
    scene.onStep((step) => {
      const [seen, image] = [table.row(step), new ImageData(width, height)];
      image.data.forEach((_, i) => {
        const x = seen[(i >> 2) * channels + source[i % 4]];
        image.data[i] = i % 4 === 3 ? 255 : (255 * (x - low)) / (high - low || 1);
      });
      canvas.getContext("2d").putImageData(image, 0, 0);
    });
    return canvas;
  });
}
