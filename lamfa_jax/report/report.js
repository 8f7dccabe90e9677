// The report's slider and tracing box. explorer.py makes the data.
"use strict";

const SHOWN_STEPS = 40;
const SHOWN_CHOICES = 40;
const CROWDED_EDGES = 50; // Past this, the edges that a word does not touch fade.
const SMALLEST_READABLE = 0.6;
const LARGEST_SCALE = 1.3;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [picture, slider, input] = ["picture", "slider", "word"].map(byId);
const pictures = [
  picture.querySelector("svg"),
  ...Array.from(document.querySelectorAll("template"), (t) => t.content.querySelector("svg")),
];
const indexOf = new Map(data.symbols.map((symbol, index) => [symbol, index]));
const longest = data.symbols.reduce((most, symbol) => Math.max(most, symbol.length), 0);
const characters = data.symbols.every((symbol) => [...symbol].length === 1);
const spaced = !characters && !data.symbols.some((symbol) => /\s/.test(symbol));
const [opening, closing] = data.brackets;
const chosen = data.stops.findIndex((stop) => stop.chosen);

let language = 0;
let word = [];
let fitted = null; // Until the reader decides, a picture is shrunk only while it stays readable.

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function show(symbol) {
  return /^[^\p{Z}\p{C}]+$/u.test(symbol) ? symbol : JSON.stringify(symbol);
}

function spell(symbols) {
  return spaced ? symbols.join(" ") : symbols.map((symbol) => opening + symbol + closing).join("");
}

function split(text) {
  if (characters) return [...text];
  if (spaced && /\s/.test(text)) return text.split(/\s+/).filter(Boolean);
  const symbols = [];
  for (let at = 0; at < text.length; ) {
    const [symbol, length] = symbolAt(text, at);
    symbols.push(symbol);
    at += length;
  }
  return symbols;
}

// A symbol in the regex's brackets, or else the longest that fits, or else one character.
function symbolAt(text, at) {
  const end = opening && text.startsWith(opening, at) ? text.indexOf(closing, at + 1) : -1;
  if (end >= 0) return [text.slice(at + opening.length, end), end + closing.length - at];
  for (let length = longest; length > 0; length--) {
    const symbol = text.slice(at, at + length);
    if (indexOf.has(symbol)) return [symbol, symbol.length];
  }
  const character = String.fromCodePoint(text.codePointAt(at));
  return [character, character.length];
}

function successor(table, state, symbol) {
  return indexOf.has(symbol) ? table.rows[state][table.columns[indexOf.get(symbol)]] : -1;
}

// The states that the word passes, up to its first forbidden step.
function run(table) {
  const states = [0];
  for (const symbol of word) {
    const next = successor(table, states.at(-1), symbol);
    if (next < 0) break;
    states.push(next);
  }
  return states;
}

function outcome(table, states) {
  const [state, symbol] = [states.at(-1), word[states.length - 1]];
  if (symbol !== undefined) {
    const why = indexOf.has(symbol) ? `is forbidden in state ${state}` : "is an unknown symbol";
    return ["rejected", `Rejected at symbol ${states.length}: ${show(symbol)} ${why}.`];
  }
  const it = word.length ? "it" : "the empty string";
  if (table.accepting[state]) return ["accepted", `Accepted: ${it} ends in state ${state}.`];
  return ["unfinished", `Rejected: ${it} ends early, in state ${state}.`];
}

function listPath(states) {
  const first = Math.max(0, states.length - SHOWN_STEPS);
  const items = first ? [element("li", "…")] : [];
  for (let at = first; at < states.length; at++) {
    items.push(element("li", states[at], "at"));
    const kind = at + 1 < states.length ? "step" : "step bad";
    if (at < word.length) items.push(element("li", show(word[at]), kind));
  }
  byId("path").replaceChildren(...items);
}

function listChoices(table, states) {
  const prefix = word.slice(0, states.length - 1);
  const allowed = data.symbols.filter((symbol) => successor(table, states.at(-1), symbol) >= 0);
  const buttons = allowed.slice(0, SHOWN_CHOICES).map((symbol) => {
    const button = element("button", show(symbol));
    button.onclick = () => {
      setWord([...prefix, symbol]);
      (byId("next").querySelector("button") ?? input).focus({ preventScroll: true });
    };
    return button;
  });
  const more = allowed.length - buttons.length;
  const lead = prefix.length < word.length ? "Expected:" : "Next:";
  byId("next").replaceChildren(
    element("span", allowed.length ? lead : "No symbol may follow."),
    ...buttons,
    element("span", more ? `and ${more} more` : ""),
  );
}

function markPath(states) {
  const passed = new Set(states.map(String));
  const edges = new Set(states.slice(1).map((state, at) => `${states[at]} ${state}`));
  for (const edge of picture.querySelectorAll(".edge")) {
    edge.classList.toggle("on", edges.has(edge.dataset.edge));
    edge.classList.toggle("onward", edge.dataset.edge.startsWith(`${states.at(-1)} `));
  }
  const crowded = picture.querySelectorAll(".edge").length > CROWDED_EDGES;
  picture.classList.toggle("crowded", crowded && word.length > 0);
  for (const node of picture.querySelectorAll(".state")) {
    node.classList.toggle("on", passed.has(node.dataset.state));
    node.classList.toggle("here", node.dataset.state === String(states.at(-1)));
  }
  const here = picture.querySelector(".here")?.getBoundingClientRect();
  if (!here) return;
  const frame = picture.getBoundingClientRect();
  picture.scrollBy(
    here.x + here.width / 2 - frame.x - frame.width / 2,
    here.y + here.height / 2 - frame.y - frame.height / 2,
  );
}

function trace() {
  const table = data.languages[language].table;
  input.disabled = !table;
  const states = table ? run(table) : [];
  const [className, textContent] = table
    ? outcome(table, states)
    : ["", "This automaton is too large to trace here; use lamfa check."];
  Object.assign(byId("outcome"), { className, textContent });
  listPath(states);
  if (table) listChoices(table, states);
  else byId("next").replaceChildren();
  markPath(states);
}

function setWord(symbols) {
  word = symbols;
  input.value = spell(symbols);
  trace();
}

function scalePicture() {
  const svg = pictures[language];
  const { width, height } = svg.viewBox.baseVal;
  const room = [picture.offsetWidth - 2, picture.offsetHeight - 2];
  const fit = Math.min(room[0] / width, room[1] / height, LARGEST_SCALE);
  const fits = fit >= 1 || (fitted ?? fit >= SMALLEST_READABLE);
  const scale = fits ? fit : fitted === false ? 1 : 0.8;
  Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  Object.assign(byId("zoom"), {
    hidden: fit >= 1,
    textContent: fits ? "Actual size" : "Fit all",
    onclick: () => {
      fitted = !fits;
      scalePicture();
      trace();
    },
  });
}

function showStop(index) {
  const stop = data.stops[index];
  const regex = data.languages[stop.language].regex;
  language = stop.language;
  slider.value = index;
  slider.setAttribute("aria-valuetext", stop.size);
  byId("size").textContent = stop.size;
  byId("stop").replaceChildren(stop.note, element("code", regex ?? ""));
  byId("showing").hidden = language === 0;
  for (const dot of document.querySelectorAll("[data-point]")) {
    dot.classList.toggle("on", Number(dot.dataset.point) === stop.point);
  }
  picture.replaceChildren(pictures[language]);
  scalePicture();
  trace();
}

function start() {
  document.documentElement.classList.add("live");
  const { width, height } = pictures[0].viewBox.baseVal;
  const scale = Math.max(Math.min(picture.offsetWidth / width, LARGEST_SCALE), SMALLEST_READABLE);
  // A fixed height keeps the slider under the pointer while the picture changes.
  picture.style.height = `${Math.min(Math.max(height * scale + 4, 190), 520)}px`;
  picture.style.maxHeight = "none";
  if (spaced) byId("word-label").textContent = "Type symbols, with spaces between them";
  slider.disabled = data.stops.length < 2;
  slider.oninput = () => showStop(Number(slider.value));
  byId("back").onclick = () => showStop(chosen);
  input.oninput = () => {
    word = split(input.value);
    trace();
  };
  for (const button of document.querySelectorAll("[data-word]")) {
    button.onclick = () => {
      showStop(chosen);
      setWord(data.disagreements[button.dataset.word]);
      input.focus();
    };
  }
  new ResizeObserver(scalePicture).observe(picture, { box: "border-box" });
  showStop(chosen);
}

start();
