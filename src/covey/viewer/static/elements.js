// Makes the page's elements. Text goes in through `append`, so a user's names stay text.

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// A name that may be too long for its column.
function nameCell(text, tag = "span") {
  return Object.assign(element(tag, "name plain", text), { title: text });
}

function rounded(x) {
  if (!Number.isFinite(x)) return "";
  return String(Math.abs(x) >= 1000 ? Math.round(x) : Number(x.toPrecision(Math.abs(x) < 0.1 ? 2 : 4)));
}

// Shows a rounded number in a <data> element, and the exact one in its tooltip.
function showNumber(cell, x, text = rounded(x)) {
  cell.value = cell.title = Number.isFinite(x) ? x : "";
  cell.textContent = text;
  return cell;
}

// A drawing with time running across it. Pressing or dragging on it chooses a step.
function timeline(drawing, scene, onPress = () => {}) {
  const box = element("div", "timeline", drawing);
  const seek = (event) => {
    const { left, width } = box.getBoundingClientRect();
    scene.seek(Math.floor(((event.clientX - left) / width) * (scene.steps + 1)));
  };
  box.onclick = (event) => {
    seek(event);
    onPress();
  };
  box.onpointermove = (event) => event.buttons && seek(event);
  return box;
}

// Scrolls a list as little as will show its current row.
function reveal(list, scrolled = list.scrollTop) {
  const { offsetTop, offsetHeight } = list.querySelector("[aria-current=true]");
  list.scrollTop = Math.max(Math.min(scrolled, offsetTop - offsetHeight), offsetTop + offsetHeight - list.clientHeight);
}

// The least and the greatest of the finite numbers in some lists.
function range(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const x of list) {
      if (Number.isFinite(x)) [low, high] = [Math.min(low, x), Math.max(high, x)];
    }
  }
  return [low, high];
}

// The environment's own number for a choice, since a Discrete space may start anywhere.
function numberOf(names, head, choice) {
  return (names.starts[head] ?? 0) + choice;
}

// Pale colours that carry dark text. Each choice also shows its number.
function choiceColour(choice) {
  return `hsl(${(210 + choice * 137.5) % 360} 65% ${choice % 2 ? 70 : 84}%)`;
}
