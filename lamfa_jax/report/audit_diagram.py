"""The intended automaton, with the model's false and missing edges marked by weight."""

import collections
import functools
import itertools
import math
import xml.etree.ElementTree as ET
from collections.abc import Sequence

from lamfa_jax.automata.explore import distances
from lamfa_jax.report import diagram
from lamfa_jax.results.audit import Audit, FalseEdge, MissingEdge
from lamfa_jax.results.summary import printable

MAX_STATES = 500  # Of a larger rule, the states nearest its heaviest marked edge are drawn.
MAX_ARROWS = 1_200
MAX_MARKED = 40  # Of each kind, the heaviest.
_NAME_CHARS = 16
_RED, _BLUE = "#c62828", "#1f66c1"
# A rule with many arrows is drawn as a map, whose states and symbols are named only where marked.
_MAP = [
    'node [shape=point, width=0.07, color="#7b8794", fillcolor="#7b8794"]',
    'edge [len=0.55, arrowsize=0.35, color="#aab4be", fontsize=11]',
    "outputorder=edgesfirst; mode=sgd",
]


def to_svg(audit: Audit) -> str:
    """A false edge is red and leads to its label; a missing one is blue and dashed."""
    rule, (states, arrows) = audit.intended, _part(audit)
    false = [edge for edge in audit.false_edges if edge.state in states][:MAX_MARKED]
    missing = [edge for edge in audit.missing_edges if edge.state in states][:MAX_MARKED]
    marked = {edge.state for edge in false} | {edge.state for edge in missing}
    is_map = len(arrows) > diagram.MAX_LAYERED_ARROWS
    statements = [*_MAP * is_map, "start -> 0 [len=0.5]" if 0 in states else "start [style=invis]"]
    unused = {x.state for x in missing if x.symbol is None}
    for state in states:
        name, style = printable(audit.state_names[state]), ""
        label = diagram.quoted([name[:_NAME_CHARS] + "…" * (len(name) > _NAME_CHARS)])
        if not is_map:
            style = f"label={label}" + f", {diagram.ACCEPTING}" * bool(rule.accepting[state])
        elif state in marked:
            style = f'shape=box, style="rounded,filled", fillcolor=white, label={label}, '
            style += "fontsize=9, width=0, height=0"
        statements.append(f"{state} [{style}]")
        if state in unused:
            statements.append(f'{state} [color="{_BLUE}", penwidth=2.5, style="filled,dashed"]')
    absent = {(x.state, x.symbol) for x in missing}
    for (source, target), symbols in arrows.items():
        if taken := tuple(x for x in symbols if (source, x) not in absent):
            label = diagram.quoted([] if is_map else diagram.short_label(taken))
            statements.append(f"{source} -> {target} [label={label}]")
    for edge in missing:
        if edge.symbol is not None and (target := rule.steps(edge.state)[edge.symbol]) in states:
            width = _width(1e-6 / max(edge.probability, 1e-6))
            style = f"label={_label([edge])}, {_stroke(_BLUE, width)}, style=dashed"
            statements.append(f"{edge.state} -> {target} [{style}]")
    leaving = collections.defaultdict(list)
    for false_edge in false:
        leaving[false_edge.state].append(false_edge)
    for state, edges in leaving.items():
        tip = f'shape=plain, style=filled, fillcolor=white, fontcolor="{_RED}", fontsize=11'
        style = _stroke(_RED, _width(sum(x.probability for x in edges)))
        statements.append(f"out{state} [label={_label(edges)}, {tip}]")
        statements.append(f"{state} -> out{state} [{style}, len=1]")
    statements.append(f"label={diagram.quoted(_caption(audit, len(states)))}; labeljust=l")
    return _drawn(tuple(statements), "neato" if is_map else "dot", audit.state_names)


@functools.lru_cache(maxsize=1)  # A saved folder has the picture twice.
def _drawn(statements: tuple[str, ...], engine: str, names: tuple[str, ...]) -> str:
    svg = diagram.draw(statements, engine)
    for group in svg.iter("g"):
        for title in group.findall("title"):
            ends = (title.text or "").split("->")
            title.text = " → ".join(printable(names[int(x)]) for x in ends if x.isdigit())
    return ET.tostring(svg, encoding="unicode") + "\n"


def _part(audit: Audit) -> tuple[dict[int, None], diagram.Arrows]:
    """The states that fit the limits, and their arrows."""
    live = audit.intended.live.nonzero()[0].tolist()
    arrows, neighbours = diagram.arrows_from(audit.intended, live), collections.defaultdict(list)
    for source, target in arrows:
        neighbours[source].append(target)
        neighbours[target].append(source)
    worst = audit.false_edges or audit.missing_edges
    fits = len(live) <= MAX_STATES and len(arrows) <= MAX_ARROWS
    centres = [0 if fits or not worst else worst[0].state]
    states, count = dict[int, None](), 0
    for state in itertools.islice(distances(centres, neighbours), MAX_STATES):
        count += sum(other in states for other in neighbours[state])
        if count > MAX_ARROWS:
            break
        states[state] = None
    return states, {
        pair: x for pair, x in arrows.items() if pair[0] in states and pair[1] in states
    }


def _width(weight: float) -> float:
    """In points: thin at 0.0001, and thick at 1."""
    return max(5 + math.log10(max(weight, 1e-4)), 1)


def _label(edges: Sequence[FalseEdge | MissingEdge]) -> str:
    names = ["stop" if x.symbol is None else diagram.short_label((x.symbol,))[0] for x in edges]
    lines = [f"{name} {x.probability:.2g}" for name, x in zip(names, edges, strict=True)]
    if len(lines) > diagram.MAX_LABEL_LINES:
        lines[diagram.MAX_LABEL_LINES - 1 :] = [f"… {len(lines)} in all"]
    return diagram.quoted(lines)


def _stroke(colour: str, width: float) -> str:
    return f'color="{colour}", fontcolor="{colour}", penwidth={width:.1f}, arrowsize=0.6'


def _caption(audit: Audit, drawn: int) -> list[str]:
    lines = ["Red: false edges. Dashed blue: missing ones.", "Labels give the model's probability."]
    if max(audit.num_false_edges, audit.num_missing_edges) > MAX_MARKED:
        lines.append(f"The {MAX_MARKED} heaviest of each kind are marked.")
    if drawn < audit.intended.num_states:
        lines.append(f"This is a part: {drawn} of {audit.intended.num_states:,} states.")
    return lines
