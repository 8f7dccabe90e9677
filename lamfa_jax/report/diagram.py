"""The diagram of a DFA: its live states, and one labelled arrow between each pair."""

import bisect
import contextlib
import functools
import logging
import os
import textwrap
import threading
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import reachable

# Nobody can follow more than this. The states nearest the start are drawn, with a caption.
MAX_STATES = 100
MAX_ARROWS = 300
# dot routes 100 arrows in under a second, but takes up to a minute for 300. neato draws those.
MAX_LAYERED_ARROWS = 100
MAX_LABEL_LINES = 4
MAX_SYMBOL_CHARS = 40
MAX_TOOLTIP_CHARS = 2_000
ACCEPTING = 'shape=doublecircle, fillcolor="#e3f0ff"'

_LINE_CHARS = 20
_RANGE = "–"
_STYLE = """  rankdir=LR; bgcolor=white; nodesep=0.25; ranksep=0.5; fontname=monospace;
  node [shape=circle, label="\\N", fontname=monospace, margin=0.03, style=filled, fillcolor=white];
  edge [fontname=monospace, color="#52606d", arrowsize=0.8];
  start [shape=none, label="", width=0, height=0];"""
_SVG = "http://www.w3.org/2000/svg"
# The Linux wheel holds Graphviz, but not these libraries, which a slim container lacks.
_NO_GRAPHVIZ = (
    "No diagram: pygraphviz does not load. On Debian and Ubuntu it needs",
    "apt-get install libexpat1 libglib2.0-0 libxext6 libxrender1",
)
_GRAPHVIZ = threading.Lock()
_LOG = logging.getLogger(__name__)

Arrows = dict[tuple[int, int], tuple[str, ...]]  # The symbols from one state to another.
Labels = dict[tuple[int, int], list[str]]  # The same, as lines of text.


def to_dot(dfa: DFA) -> str:
    """Every live state and edge, however many. The rejecting sink is left out."""
    states, lines = _states(dfa), functools.cache(_label_lines)
    labels = {pair: lines(symbols) for pair, symbols in arrows_from(dfa, states).items()}
    return _source(_statements(dfa, states, labels, []))


def to_svg(dfa: DFA, max_states: int = MAX_STATES) -> str:
    """The picture, from left to right on white. Tooltips spell out the labels that are cut.

    Past `max_states` or `MAX_ARROWS`, the states nearest the start are drawn, and those that lead
    out of the picture are dashed.
    """
    order = {state: index for index, state in enumerate(_states(dfa)[:max_states])}
    arrows = arrows_from(dfa, order)
    needs = sorted(max(order[a], order[b]) for a, b in arrows if b in order)
    count = sum(bisect.bisect(needs, index) <= MAX_ARROWS for index in order.values())
    states = dict.fromkeys(list(order)[:count])
    labels = {(a, b): short_label(arrows[a, b]) for a, b in arrows if a in states and b in states}
    dashed = dict.fromkeys(a for a, b in arrows if a in states and b not in states)
    settings = [f'{state} [style="filled,dashed"]' for state in dashed]
    engine, spacing = _layout(labels, count)
    if not dfa.num_states:
        settings.append('label="No word is accepted."')
    elif count < dfa.num_states:
        caption = f"The first {count} of {dfa.num_states:,} states. Dashed ones lead to the others."
        settings.append(f'label="{caption}"; labeljust=l')
    return _annotated(draw(_statements(dfa, states, labels, settings + spacing), engine), arrows)


def draw(statements: Iterable[str], engine: str) -> ET.Element:
    """A graph in our style, as SVG that is sized in pixels.

    Where Graphviz cannot load, it says what to install, so that a result is saved all the same.
    """
    try:
        import pygraphviz
    except ImportError as error:
        _LOG.warning("%s (%s)", " ".join(_NO_GRAPHVIZ), error)
        return _notice(_NO_GRAPHVIZ)
    with _GRAPHVIZ, _quiet_stderr():
        # Not AGraph(string=...), which takes a label that ends in "charset=" for an encoding.
        graph = pygraphviz.AGraph().from_string(_source(statements))
        svg = ET.fromstring(graph.draw(format="svg_inline", prog=engine))
        graph.close()  # While the lock is held: Graphviz keeps global state.
    width, height = svg.attrib["viewBox"].split()[2:]
    svg.attrib.update(xmlns=_SVG, width=width, height=height)
    for group in svg.iter("g"):
        group.attrib.pop("id", None)  # They would clash where a page has several pictures.
    return svg


def quoted(lines: Iterable[str]) -> str:
    """A label. Graphviz reads entities even in quotes, and limits the length of one string."""
    escaped = (x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines)
    return '"' + '\\n" + "'.join(escaped) + '"'


def _layout(labels: Labels, num_states: int) -> tuple[str, list[str]]:
    """Graphviz's engine, and the statements that make room for the labels."""
    widths = {pair: max(map(len, lines)) for pair, lines in labels.items()}
    if len(labels) > MAX_LAYERED_ARROWS:
        room = 0.4 + np.median(list(widths.values())) / 16
        inches = 0.4 + room * len(labels) / num_states
        return "neato", [f"overlap=false; outputorder=edgesfirst; edge [len={inches:.1f}]"]
    # dot keeps no room beside a state for its loop's label, but does for its own.
    pads = {a: " " * (width // 2) for (a, b), width in widths.items() if a == b and width > 4}
    return "dot", [f'{q} [fixedsize=shape, width=0.5, label="{x}{q}{x}"]' for q, x in pads.items()]


def _states(dfa: DFA) -> list[int]:
    """The start state, even if nothing is accepted, and the live states, breadth-first."""
    return [int(state) for state in reachable(dfa.delta) if state == 0 or dfa.live[state]]


def arrows_from(dfa: DFA, sources: Iterable[int]) -> Arrows:
    joined: dict[tuple[int, int], list[str]] = {}
    for source in sources:
        row = dfa.delta[source]
        columns = np.flatnonzero(dfa.live[row])
        for column, target in zip(columns.tolist(), row[columns].tolist(), strict=True):
            joined.setdefault((source, target), []).append(dfa.symbols[column])
    return {pair: tuple(symbols) for pair, symbols in joined.items()}


def _label_items(symbols: Iterable[str]) -> list[str]:
    """The symbols as text, with three or more consecutive letters or digits as a range."""
    runs: list[list[str]] = []
    # Shortest first, so that numbers are in order and no longer symbol splits a range.
    for symbol in sorted(symbols, key=lambda symbol: (len(symbol), symbol)):
        pair = runs[-1][-1] + symbol if runs else ""
        if len(pair) == 2 and pair.isalnum() and ord(pair[1]) == ord(pair[0]) + 1:
            runs[-1].append(symbol)
        else:
            runs.append([symbol])
    items: list[str] = []
    for run in runs:
        items += [run[0] + _RANGE + run[-1]] if len(run) > 2 else map(_show, run)
    return items


def _show(symbol: str) -> str:
    """The symbol as typed, or quoted if it is invisible or would read as a list or a range."""
    looks_quoted = len(symbol) > 1 and symbol[0] == symbol[-1] and symbol[0] in "'\""
    plain = symbol.isprintable() and not looks_quoted and not {" ", ",", _RANGE} & set(symbol)
    return symbol if plain else repr(symbol)


def _label_lines(symbols: Iterable[str], max_chars: int | None = None) -> list[str]:
    """The items with commas between them, in lines that break only there."""
    items = [x if x[:max_chars] == x else x[:max_chars] + "…" for x in _label_items(symbols)]
    text = ", ".join(item.replace(" ", "\0") for item in items)
    lines = textwrap.wrap(text, _LINE_CHARS + 1, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def short_label(symbols: tuple[str, ...]) -> list[str]:
    lines = _label_lines(symbols, MAX_SYMBOL_CHARS)
    if len(lines) > MAX_LABEL_LINES:
        lines[MAX_LABEL_LINES - 1 :] = [f"… {len(symbols):,} in all"]
    return lines


def _statements(dfa: DFA, states: Iterable[int], labels: Labels, settings: list[str]) -> list[str]:
    nodes = [f"{state}" + f" [{ACCEPTING}]" * int(dfa.accepting[state]) for state in states]
    edges = [f"{a} -> {b} [label={quoted(lines)}]" for (a, b), lines in labels.items()]
    return [*nodes, "start -> 0 [len=0.6]", *settings, *edges]


def _source(statements: Iterable[str]) -> str:
    body = "".join(f"  {statement};\n" for statement in statements)
    return f"digraph automaton {{\n{_STYLE}\n{body}}}\n"


def _notice(lines: Iterable[str]) -> ET.Element:
    svg = ET.Element("svg", xmlns=_SVG, viewBox="0 0 640 60", style="background: white")
    for index, line in enumerate(lines, 1):
        ET.SubElement(svg, "text", x="8", y=f"{24 * index}").text = line
    return svg


@contextlib.contextmanager
def _quiet_stderr() -> Iterator[None]:
    """The wheel's Fontconfig is older than most systems' settings, and complains of them, in C."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _annotated(svg: ET.Element, arrows: Arrows) -> str:
    """Writes the tooltips, and names the parts for report.js."""
    for group in svg.iter("g"):
        (title,) = group.findall("title")
        match (title.text or "").split("->"):
            case [state] if state.isdigit():
                group.attrib = {"class": "state", "data-state": state}
            case [source, target] if source.isdigit():
                group.set("data-edge", f"{source} {target}")
                text = ", ".join(_label_items(arrows[int(source), int(target)]))
                more = "…" * (len(text) > MAX_TOOLTIP_CHARS)
                title.text = f"{source} → {target}: {text[:MAX_TOOLTIP_CHARS]}{more}"
            case ["start", _]:
                group.set("class", "start")
    return ET.tostring(svg, encoding="unicode") + "\n"
