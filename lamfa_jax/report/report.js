// Joins the page's parts: the slider picks an automaton, which the rest show and trace.

const SHOWN_STEPS = 60;
const SHOWN_CHOICES = 40;
const SHOWN_SOURCES = 300; // Thousands of states may lead to one. Edges out are all listed.
const CROWDED_ARROWS = 50; // Past this, arrows fade that touch neither the word nor the state.
const FEWEST_IN_VIEW = 2.5; // States, on average.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [picture, slider, input] = ["picture", "slider", "word"].map(byId);
const pictures = [picture, ...Array.from(document.querySelectorAll("template"), (t) => t.content)]
  .map((holder) => holder.querySelector("svg"));
const alphabet = new Alphabet(data.symbols, data.brackets);
const viewer = new Viewer(picture, pick);
const automata = [];

let stop; // Of the slider.
let automaton; // That stop's, or undefined if its table was too large for the page.
let word = [];
let evidence = null; // What the model says of the word, if a button set it: { note, position }.
let passed = [0]; // The states on the word's path.
let picked = 0;
let nearby = null; // Whether the reader asked for the neighbours or the overview, if either.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function button(text, onclick) {
  return Object.assign(element("button", "", text), { type: "button", onclick });
}

function automatonOf(language) {
  const { table } = data.languages[language];
  return table ? (automata[language] ??= new Automaton(data.symbols, table)) : undefined;
}

// The diagram, and the picked state's edges.

// Too large for the frame, and a part of it would be a tangle or hold hardly a state.
function isUnreadable(overview, crowded) {
  const scale = viewer.fitScale(overview);
  const inView = overview.querySelectorAll(".state").length * scale;
  return scale < SMALLEST_READABLE && (crowded || inView < FEWEST_IN_VIEW);
}

function draw() {
  const overview = pictures[stop.dfa];
  const inOverview = overview?.querySelector(`[data-state="${picked}"]`);
  const crowded = overview?.querySelectorAll(".edge").length > CROWDED_ARROWS;
  const near = Boolean(automaton) && (!inOverview || (nearby ?? isUnreadable(overview, crowded)));
  const svg = near ? neighbourhood(automaton, picked) : overview;
  if (svg !== viewer.svg) viewer.show(svg);
  byId("overview").disabled = !overview;
  byId("nearby").disabled = !automaton;
  byId("overview").ariaPressed = !near;
  byId("nearby").ariaPressed = near;
  picture.classList.toggle("crowded", crowded && !near && (picked > 0 || word.length > 0));
  const states = new Set(passed.map(String));
  const steps = new Set(passed.slice(1).map((state, at) => `${passed[at]} ${state}`));
  for (const { classList, dataset } of svg.querySelectorAll(".edge")) {
    classList.toggle("on", steps.has(dataset.edge));
    classList.toggle("near", dataset.edge.split(" ").includes(String(picked)));
  }
  for (const { classList, dataset } of svg.querySelectorAll(".state")) {
    classList.toggle("on", states.has(dataset.state));
    classList.toggle("here", dataset.state === String(picked));
  }
  const here = [...svg.querySelectorAll(".here")].at(-1);
  if (here) viewer.reveal(here);
}

function listEdges() {
  const link = (state) => button(state, () => {
    pick(state);
    byId("out").querySelector("button")?.focus({ preventScroll: true });
  });
  const lines = (arrows) => arrows.flatMap(([state, symbols]) => {
    const joined = alphabet.characters || symbols.length > SHOWN_CHOICES;
    const labels = joined ? [showAll(symbols)] : symbols.map(show);
    return labels.map((label) => [element("code", "", label), link(state)]);
  });
  const outward = lines(automaton.arrowsFrom(picked))
    .map(([label, target]) => element("li", "", label, " → ", target));
  const sources = automaton.arrowsTo(picked);
  const inward = lines(sources.slice(0, SHOWN_SOURCES))
    .map(([label, source]) => element("li", "", label, " from ", source));
  const more = sources.length - SHOWN_SOURCES;
  if (more > 0) inward.push(element("li", "hint", `And from ${more} more.`));
  byId("edges").scrollTop = 0;
  byId("out").replaceChildren(...(outward.length ? outward : [element("li", "hint", "None.")]));
  byId("in").replaceChildren(...(inward.length ? inward : [element("li", "hint", "None.")]));
  const ends = automaton.accepting[picked] ? "may" : "may not";
  byId("state-note").textContent = `In ${stop.name}, a word ${ends} end here.`;
}

function pick(state) {
  picked = state;
  if (byId("state").valueAsNumber !== state) byId("state").value = state;
  byId("edges").hidden = !automaton;
  if (automaton) listEdges();
  draw();
}

// The tracing box.

function outcome() {
  const [state, symbol] = [passed.at(-1), word[passed.length - 1]];
  if (symbol !== undefined) {
    const why = alphabet.known.has(symbol) ? `is forbidden in state ${state}` : "is an unknown symbol";
    return ["rejected", `Rejected by ${stop.name} at symbol ${passed.length}: ${show(symbol)} ${why}.`];
  }
  const it = word.length ? "it" : "the empty string";
  return automaton.accepting[state]
    ? ["accepted", `Accepted by ${stop.name}: ${it} ends in state ${state}.`]
    : ["unfinished", `Rejected by ${stop.name}: ${it} ends early, in state ${state}.`];
}

// The steps around the disputed one, or else the last ones.
function listPath() {
  const disputed = evidence?.position ?? -1;
  const reached = Math.max(passed.length, disputed + 1);
  const end = disputed < 0 ? reached : Math.min(reached, disputed + SHOWN_STEPS / 2);
  const first = Math.max(0, end - SHOWN_STEPS);
  const items = first ? [element("li", "", "…")] : [];
  for (let at = first; at < end; at++) {
    if (at < passed.length) items.push(element("li", "at", passed[at]));
    const allowed = at < word.length ? at + 1 < passed.length : automaton.accepting[passed[at]];
    const kind = `step${allowed ? "" : " bad"}${at === disputed ? " disputed" : ""}`;
    if (at < word.length) items.push(element("li", kind, show(word[at])));
    else if (at === disputed) items.push(element("li", kind, element("i", "", "stop")));
  }
  byId("path").replaceChildren(...items, ...(end < reached ? [element("li", "", "…")] : []));
}

function listChoices() {
  const prefix = word.slice(0, passed.length - 1);
  const allowed = data.symbols.filter((symbol) => automaton.successor(passed.at(-1), symbol) >= 0);
  const buttons = allowed.slice(0, SHOWN_CHOICES).map((symbol) => button(show(symbol), () => {
    setWord([...prefix, symbol]);
    input.focus({ preventScroll: true });
  }));
  const more = allowed.length - buttons.length;
  const lead = prefix.length < word.length ? "Expected:" : "Next:";
  byId("next").replaceChildren(
    element("span", "", allowed.length ? lead : "No symbol may follow."),
    ...buttons,
    element("span", "", more ? `and ${more} more, listed with the diagram` : ""),
  );
}

function trace() {
  input.disabled = !automaton;
  passed = automaton?.run(word) ?? [0];
  const [kind, textContent] = automaton
    ? outcome()
    : ["", "The result is too large to trace here; use lamfa check."];
  // Where the model differs, "accepted" is no good news, and is not green.
  Object.assign(byId("outcome"), { className: evidence ? "" : kind, textContent });
  Object.assign(byId("answers"), { hidden: !evidence, textContent: evidence?.note ?? "" });
  for (const id of ["path", "next"]) byId(id).replaceChildren();
  if (automaton) listPath();
  if (automaton) listChoices();
  pick(passed[evidence?.position] ?? passed.at(-1));
}

function setWord(symbols, known = null) {
  [word, evidence, input.value] = [symbols, known, alphabet.spell(symbols)];
  trace();
}

// The slider.

function comparison() {
  if (stop.id === data.chosen) return "This is the result.";
  if (stop.note) return stop.note;
  if (stop.dfa === 0) return "The same language as the result.";
  const found = automatonOf(0) ? automaton.differences(automatonOf(0)) : {};
  const parts = ["accepts", "rejects"].filter((verb) => found[verb])
    .map((verb) => `${verb} ${alphabet.quote(found[verb])}`);
  return parts.length ? `Unlike the result, it ${parts.join(" and ")}.` : "Not the result's language.";
}

function regexNote() {
  const { regex, reason } = data.languages[stop.dfa];
  if (stop.dfa === 0) return element("span", "hint", "");
  if (regex === null) return element("span", "hint", `It has no regex: ${reason}.`);
  return element("span", "", "Its regex: ", element("code", "", regex || "(empty)"));
}

function showStop(id) {
  slider.value = data.stops.findIndex((x) => x.id === id);
  stop = data.stops[slider.value];
  automaton = automatonOf(stop.dfa);
  evidence = null;
  const other = id !== data.chosen;
  slider.ariaValueText = byId("size").textContent = stop.label;
  byId("stop").replaceChildren(comparison(), regexNote());
  byId("back").hidden = !other;
  for (const tag of document.querySelectorAll(".which")) {
    tag.textContent = stop.name[0].toUpperCase() + stop.name.slice(1) + (other ? ", not the result" : "");
    tag.classList.toggle("other", other);
  }
  document.querySelectorAll("#frontier .dot, #hypotheses .dot")
    .forEach((dot, index) => dot.classList.toggle("on", index === stop.dot));
  trace();
}

function start() {
  document.documentElement.classList.add("live");
  const { width, height } = pictures[0].viewBox.baseVal;
  const scale = Math.max(Math.min(picture.clientWidth / width, LARGEST_FIT), SMALLEST_READABLE);
  // Fixed heights keep the slider under the pointer while the automaton changes.
  picture.style.height = `${Math.min(Math.max(height * scale + 4, 240), 480, 0.6 * innerHeight)}px`;
  if (alphabet.spaced) byId("word-label").textContent = "Type symbols, with spaces between them";
  slider.disabled = data.stops.length < 2;
  slider.oninput = () => showStop(data.stops[slider.value].id);
  byId("back").onclick = () => showStop(data.chosen);
  byId("zoom-in").onclick = () => viewer.zoom(1.4);
  byId("zoom-out").onclick = () => viewer.zoom(1 / 1.4);
  byId("fit").onclick = () => viewer.fit();
  byId("nearby").onclick = () => {
    nearby = true;
    draw();
  };
  byId("overview").onclick = () => {
    nearby = false;
    pick(pictures[stop.dfa].querySelector(`[data-state="${picked}"]`) ? picked : 0);
  };
  byId("state").oninput = ({ target }) => {
    if (automaton.has(target.valueAsNumber)) pick(target.valueAsNumber);
    else if (target.value) byId("state-note").textContent = `There is none in ${stop.name}. Below is state ${picked}.`;
  };
  input.oninput = () => {
    [word, evidence] = [alphabet.read(input.value), null];
    trace();
  };
  for (const listed of document.querySelectorAll("[data-word]")) {
    listed.onclick = () => {
      const { word, stop, note, position } = listed.dataset;
      showStop(Number(stop));
      setWord(JSON.parse(word), { note, position: position && Number(position) });
      input.focus({ preventScroll: true });
      byId("tracer").scrollIntoView({ block: "nearest" });
    };
  }
  byId("hidden")?.addEventListener("pointerover", ({ target, currentTarget }) => {
    const state = target.closest(".dot")?.textContent;
    for (const dot of currentTarget.querySelectorAll(".dot")) {
      dot.classList.toggle("faded", Boolean(state) && dot.textContent !== state);
    }
  });
  showStop(data.chosen);
  new ResizeObserver(() => {
    viewer.svg = null;
    draw();
  }).observe(picture);
}

start();
