// A frame in which a picture is zoomed and panned, and the picture of one state's neighbours.

const SMALLEST_READABLE = 0.55;
const LARGEST_FIT = 1.3;
const DRAWN_NEIGHBOURS = 40; // On each side.
const DRAWN_LABEL_CHARS = 44;

class Viewer {
  constructor(frame, onPick) {
    Object.assign(this, { frame, x: 0, y: 0, scale: 1 });
    const pointers = new Map();
    let [pressed, travelled] = [null, 0];
    const inFrame = ({ clientX, clientY }) => {
      const box = frame.getBoundingClientRect();
      return [clientX - box.x, clientY - box.y];
    };
    frame.onpointerdown = (event) => {
      const box = frame.getBoundingClientRect();
      const onResizer = box.right - event.clientX < 16 && box.bottom - event.clientY < 16;
      if (event.button || onResizer) return;
      [pressed, travelled] = [event.target.closest("[data-state]"), 0];
      pointers.set(event.pointerId, inFrame(event));
      frame.setPointerCapture(event.pointerId);
    };
    frame.onpointermove = (event) => {
      if (!pointers.has(event.pointerId)) return;
      const [[x0, y0], [x, y]] = [pointers.get(event.pointerId), inFrame(event)];
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      const reach = (a, b) => Math.max(Math.hypot(a - other[0], b - other[1]), 1);
      pointers.set(event.pointerId, [x, y]);
      travelled += Math.hypot(x - x0, y - y0);
      if (other) this.zoom(reach(x, y) / reach(x0, y0), ...other);
      else this.pan(x - x0, y - y0);
    };
    frame.onpointercancel = (event) => pointers.delete(event.pointerId);
    frame.onpointerup = (event) => {
      const clicked = pointers.delete(event.pointerId) && pressed && travelled < 5;
      if (clicked) onPick(Number(pressed.dataset.state));
    };
    const onWheel = (event) => {
      // Until the reader turns to the picture, the wheel scrolls the page.
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== frame) return;
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-60, Math.min(60, event.deltaY)) / 200), ...inFrame(event));
    };
    frame.addEventListener("wheel", onWheel, { passive: false });
    frame.onkeydown = (event) => {
      const moves = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
      const [move, factor] = [moves[event.key], { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key]];
      if (event.ctrlKey || event.metaKey || event.altKey || !(move || factor)) return;
      event.preventDefault();
      if (move) this.pan(60 * move[0], 60 * move[1]);
      else this.zoom(factor);
    };
  }

  fitScale(svg) {
    const [{ width, height }, frame] = [svg.viewBox.baseVal, this.frame];
    return Math.min(frame.clientWidth / width, frame.clientHeight / height, LARGEST_FIT);
  }

  // The whole picture if it stays readable, or else a readable part.
  show(svg) {
    this.svg = svg;
    this.frame.replaceChildren(svg);
    const fit = this.fitScale(svg);
    this.centre(fit >= SMALLEST_READABLE ? fit : 0.8);
  }

  fit() {
    this.centre(this.fitScale(this.svg));
  }

  centre(scale) {
    const { width, height } = this.svg.viewBox.baseVal;
    [this.scale, this.x, this.y] = [scale, 0, 0];
    this.pan((this.frame.clientWidth - width * scale) / 2, (this.frame.clientHeight - height * scale) / 2);
  }

  // Brings a part that is out of view as near to the middle as the picture's edges allow.
  reveal(part) {
    const [box, frame, all] = [part, this.frame, this.svg].map((x) => x.getBoundingClientRect());
    const shift = (start, end) => {
      if (box[start] >= frame[start] && box[end] <= frame[end]) return 0;
      const toMiddle = (frame[start] + frame[end] - box[start] - box[end]) / 2;
      const limits = [frame[start] - all[start], frame[end] - all[end]];
      return Math.min(Math.max(toMiddle, Math.min(...limits)), Math.max(...limits));
    };
    this.pan(shift("left", "right"), shift("top", "bottom"));
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.fitScale(this.svg) / 2), 6);
    const grown = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.x - x) * grown, (this.y - y) * grown);
  }

  pan(across, down) {
    const { width, height } = this.svg.viewBox.baseVal;
    [this.x, this.y] = [this.x + across, this.y + down];
    const sizes = { left: this.x, top: this.y, width: width * this.scale, height: height * this.scale };
    for (const [name, value] of Object.entries(sizes)) this.svg.style[name] = `${value}px`;
  }
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A state between those that lead to it and those that it leads to, a row for each arrow.
// Graphviz cannot draw this ahead of time for each of thousands of states.
function neighbourhood(automaton, state) {
  const [ROW, RADIUS, FAN, CHAR] = [50, 22, 70, 8.5];
  const rows = (arrows) => arrows.slice(0, DRAWN_NEIGHBOURS).map(([other, symbols]) => {
    const [all, more] = [showAll(symbols), symbols.length - 1];
    const first = [...show(symbols[0])];
    const cut = first.slice(0, DRAWN_LABEL_CHARS).join("") + (first.length > DRAWN_LABEL_CHARS ? "…" : "");
    return { other, all, label: all.length <= DRAWN_LABEL_CHARS ? all : cut + (more ? ` and ${more} more` : "") };
  });
  const inward = automaton.arrowsTo(state).filter(([other]) => other !== state);
  const outward = automaton.arrowsFrom(state);
  const sides = [rows(inward), rows(outward)];
  const [left, right] = sides.map((side) =>
    side.length ? FAN + 3 * RADIUS + CHAR * Math.max(...side.map((x) => x.label.length)) : RADIUS + 2);
  const height = ROW * (Math.max(sides[0].length, sides[1].length, 1) + 1);
  const node = (number, cx, cy) => {
    const accepting = automaton.accepting[number];
    const rings = (accepting ? [RADIUS, RADIUS - 3] : [RADIUS]).map((r) =>
      shape("ellipse", { cx, cy, rx: r, ry: r, fill: accepting ? "#e3f0ff" : "white", stroke: "black" }));
    const name = shape("text", { x: cx, y: cy + 4, "font-size": number > 9999 ? 11 : 13 }, number);
    return shape("g", { class: "state", "data-state": number }, ...rings, name);
  };
  const parts = sides.flatMap((side, isOut) => side.flatMap(({ other, all, label }, index) => {
    const y = height / 2 + ROW * (index - (side.length - 1) / 2);
    const [sign, end] = isOut ? [1, left + right - RADIUS - 2] : [-1, RADIUS + 2];
    const [near, bend, far] = [left + sign * RADIUS, left + sign * FAN, end - sign * RADIUS];
    const [middle, tipX, tipY] = [(near + bend) / 2, ...(isOut ? [far, y] : [near, height / 2])];
    const pair = isOut ? [state, other] : [other, state];
    const d = `M${near - 7 * !isOut},${height / 2} C${middle},${height / 2} ${middle},${y} ${bend},${y} H${far}`;
    const arrow = shape("g", { class: "edge", "data-edge": pair.join(" ") },
      shape("title", {}, `${pair.join(" → ")}: ${all}`),
      shape("path", { d, fill: "none", stroke: "#52606d" }),
      shape("polygon", { points: `${tipX},${tipY} ${tipX - 9},${tipY - 3.5} ${tipX - 9},${tipY + 3.5}`, fill: "#52606d" }),
      shape("text", { x: (bend + far) / 2, y: y - 6 }, label));
    return [arrow, node(other, end, y)];
  }));
  if (Math.max(inward.length, outward.length) > DRAWN_NEIGHBOURS) {
    parts.push(shape("text", { x: (left + right) / 2, y: height - 8 }, "The lists have more."));
  }
  const text = { "font-family": "monospace", "font-size": 14, "text-anchor": "middle" };
  return shape("svg", { viewBox: `0 0 ${left + right} ${height}`, ...text }, ...parts, node(state, left, height / 2));
}
