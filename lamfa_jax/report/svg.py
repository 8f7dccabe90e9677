"""A DFA as an SVG picture, drawn with nothing but Python."""

import dataclasses
import html
import itertools
import math
from collections.abc import Iterator, Sequence

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.report import diagram
from lamfa_jax.report.diagram import Arrow
from lamfa_jax.report.layout import Box, Layout, Slot, lay_out

# Nobody can follow more than this. The states nearest the start are drawn, with a caption.
MAX_STATES = 100
MAX_ARROWS = 300
MAX_LABEL_LINES = 4
MAX_SYMBOL_CHARS = 40

_RADIUS = 18.0
_LOOP = 24.0  # How far a self-loop rises above its state.
_HEAD = 8.0  # The length of an arrowhead.
_START = 30.0  # The length of the start arrow.
_MARGIN = 12.0
_FONT = 14
_CELL = 8.6  # The width of a character; common monospace fonts take at most 0.61 of their size.
_LINE = 17.0
_MAX_DRIFT = 3.5  # How far an edge may climb from the middle of a slot to its side.
_MAX_ANGLE = math.radians(50)  # Edges meet a state's sides, and leave the top to its loop.
_PORT_ANGLE = math.radians(32)
_INK, _EDGE, _ACCEPTING = "#1f2933", "#52606d", "#e3f0ff"

# A point is x + yj, and a direction is a point of length 1.
Waypoint = tuple[complex, complex]


@dataclasses.dataclass(frozen=True)
class _Label:
    lines: list[str]
    full_text: str

    @property
    def width(self) -> float:
        return _CELL * max(map(diagram.cells, self.lines)) + 4

    @property
    def height(self) -> float:
        return _LINE * len(self.lines)


def to_svg(dfa: DFA, max_states: int = MAX_STATES, max_tooltip: int | None = None) -> str:
    """The live states from left to right on white. The same DFA always gives the same text.

    Past `max_states` states or their share of `MAX_ARROWS`, the states nearest the start are drawn,
    and those that lead out of the picture are dashed. `max_tooltip` counts characters.
    """
    states, arrows = _drawn_part(dfa, max_states, MAX_ARROWS * max_states // MAX_STATES)
    labels = {(a.source, a.target): _label(a, max_tooltip) for a in arrows if a.target in states}
    unfinished = {arrow.source for arrow in arrows if arrow.target not in states}
    layout = lay_out(
        {state: _state_box(labels.get((state, state))) for state in states},
        {edge: Box(x.width, x.height + 8, 7) for edge, x in labels.items() if edge[0] != edge[1]},
    )
    start = _centre(layout.states[0]) - _RADIUS
    body = [f'<g class="start">{_arrow([(start - _START, 1), (start, 1)])}</g>']
    body += _edges(layout, labels)
    for state, slot in layout.states.items():
        body.append(_state(state, _centre(slot), bool(dfa.accepting[state]), state in unfinished))
    return _document(layout, body, _caption(dfa, len(states)))


def _drawn_part(dfa: DFA, max_states: int, max_arrows: int) -> tuple[list[int], list[Arrow]]:
    """As many of the first states as fit the limits, and all the arrows that leave them."""
    states = diagram.visible_states(dfa)[:max_states]
    arrows = [arrow for state in states for arrow in diagram.arrows_from(dfa, state)]
    order = {state: index for index, state in enumerate(states)}
    needs = sorted(max(order[a.source], order[a.target]) for a in arrows if a.target in order)
    count = needs[max_arrows] if len(needs) > max_arrows else len(states)
    return states[:count], [arrow for arrow in arrows if order[arrow.source] < count]


def _caption(dfa: DFA, drawn: int) -> str:
    if not dfa.num_states:
        return "No word is accepted."
    if drawn < dfa.num_states:
        return f"The first {drawn} of {dfa.num_states:,} states. Dashed ones lead to the others."
    return ""


def _label(arrow: Arrow, max_tooltip: int | None) -> _Label:
    items = diagram.label_items(arrow.symbols)
    clipped = [x if len(x) <= MAX_SYMBOL_CHARS else x[:MAX_SYMBOL_CHARS] + "…" for x in items]
    lines = diagram.wrap(clipped)
    if len(lines) > MAX_LABEL_LINES:
        lines[MAX_LABEL_LINES - 1 :] = [[f"… {len(arrow.symbols):,} in all"]]
    texts = [", ".join(line) for line in lines]
    tooltip = ", ".join(items)
    if max_tooltip is not None and len(tooltip) > max_tooltip:
        tooltip = tooltip[:max_tooltip] + "…"
    return _Label([text + "," for text in texts[:-1]] + texts[-1:], tooltip)


def _state_box(loop: _Label | None) -> Box:
    room = _RADIUS + 8
    if loop is None:
        return Box(2 * _RADIUS, room, room)
    return Box(max(2 * _RADIUS, loop.width), room + _LOOP + loop.height, room)


def _centre(slot: Slot) -> complex:
    return complex(slot.x, slot.y)


def _edges(layout: Layout, labels: dict[tuple[int, int], _Label]) -> Iterator[str]:
    for (source, target), label in labels.items():
        if source == target:
            centre = _centre(layout.states[source])
            line, foot = _arrow(_loop(centre)), centre - (_RADIUS + _LOOP) * 1j
        else:
            route = layout.routes[source, target]
            line, foot = _arrow(_waypoints(route.slots)), _centre(route.label)
        title = html.escape(f"{source} → {target}: {label.full_text}", quote=False)
        texts = (
            _text(text, foot - (6 + _LINE * row) * 1j)
            for row, text in reversed(list(enumerate(reversed(label.lines))))
        )
        opening = f'<g class="edge" data-edge="{source} {target}">'
        yield f"{opening}<title>{title}</title>{line}{''.join(texts)}</g>"


def _loop(centre: complex) -> list[Waypoint]:
    out, back = _direction(math.radians(-115)), _direction(math.radians(-65))
    top = centre - (_RADIUS + _LOOP) * 1j
    return [(centre + _RADIUS * out, out), (top, 1), (centre + _RADIUS * back, -back)]


def _waypoints(slots: Sequence[Slot]) -> list[Waypoint]:
    """From the source's rim, across each slot between, to the target's rim."""
    heading = 1 if slots[0].x < slots[-1].x else -1
    points = _exit(slots[0], slots[1])
    for before, slot, after in zip(slots, slots[1:], slots[2:], strict=False):
        half = heading * complex(1, _slope(before, slot, after))
        way = half / abs(half)
        points += [(_centre(slot) + side * slot.reach * half, way) for side in (-1, 1)]
    return points + [(point, -way) for point, way in reversed(_exit(slots[-1], slots[-2]))]


def _slope(before: Slot, slot: Slot, after: Slot) -> float:
    """Level at a turn, and otherwise along the edge's climb as far as the slot has room."""
    slopes = [(other.y - slot.y) / (other.x - slot.x) for other in (before, after)]
    if slopes[0] * slopes[1] <= 0:
        return 0.0
    return math.copysign(min(*map(abs, slopes), _MAX_DRIFT / max(slot.reach, 1)), slopes[0])


def _exit(state: Slot, towards: Slot) -> list[Waypoint]:
    """The way out of a state. Its edges fan out, so that their arrowheads stay apart."""
    side = 1 if state.x < towards.x else -1
    fan = sorted(state.right if side == 1 else state.left, key=lambda slot: slot.y)
    spacing = min(_PORT_ANGLE, 2 * _MAX_ANGLE / len(fan))
    spread = spacing * (len(fan) - 1) / 2
    rise = sum(slot.y for slot in fan) / len(fan) - state.y
    lean = math.atan2(rise, abs(towards.x - state.x) - towards.reach)
    lean = max(spread - _MAX_ANGLE, min(_MAX_ANGLE - spread, lean))
    way = _direction(lean - spread + spacing * fan.index(towards))
    way = complex(side * way.real, way.imag)
    points = [(_centre(state) + _RADIUS * way, way)]
    if state.reach > 2 * _RADIUS:  # A loop's label widens this column: pass beneath it.
        points.append(
            (_centre(state) + complex(side * state.reach, 1.4 * _RADIUS * way.imag), side)
        )
    return points


def _direction(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


def _arrow(points: Sequence[Waypoint]) -> str:
    """A smooth line through the points, with a head on the last."""
    tip, way = points[-1]
    neck = tip - _HEAD * way
    path = [f"M{_xy(points[0][0])}"]
    for (start, out), (end, into) in itertools.pairwise([*points[:-1], (neck, way)]):
        pull = abs((end - start).real) / 2
        pull = max(pull, min(abs(end - start) / 2, _HEAD))  # A steep edge still needs its bends.
        path.append(f"C{_xy(start + pull * out)} {_xy(end - pull * into)} {_xy(end)}")
    wing = 0.42j * _HEAD * way
    return (
        f'<path d="{"".join(path)}" fill="none" stroke="{_EDGE}" stroke-width="1.3"/>'
        f'<polygon points="{_xy(tip)} {_xy(neck + wing)} {_xy(neck - wing)}" fill="{_EDGE}"/>'
    )


def _state(number: int, centre: complex, accepting: bool, unfinished: bool) -> str:
    paint = f'fill="{_ACCEPTING if accepting else "white"}" stroke="{_INK}" stroke-width="1.3"'
    dashes = ' stroke-dasharray="4 3"' * unfinished
    circles = "".join(
        f'<circle cx="{centre.real:.1f}" cy="{centre.imag:.1f}" r="{radius:g}" {paint}{dashes}/>'
        for radius in (_RADIUS, _RADIUS - 3.5)[: 1 + accepting]
    )
    name = _text(str(number), centre + 5j)
    return f'<g class="state" data-state="{number}">{circles}{name}</g>'


def _text(text: str, foot: complex) -> str:
    content = html.escape(text, quote=False)
    return f'<text x="{foot.real:.1f}" y="{foot.imag:.1f}">{content}</text>'


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _document(layout: Layout, body: list[str], caption: str) -> str:
    left, top = -_START - _MARGIN, -_MARGIN
    width = math.ceil(max(layout.width + _START, _CELL * len(caption)) + 2 * _MARGIN)
    height = math.ceil(layout.height + 2 * _MARGIN + 2 * _LINE * bool(caption))
    if caption:
        foot = complex(_CELL * len(caption) / 2 - _START, layout.height + 1.5 * _LINE)
        body = [*body, f'<g class="caption">{_text(caption, foot)}</g>']
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{left:g} {top:g} {width} {height}" xml:space="preserve" '
        f'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="{_FONT}" '
        f'text-anchor="middle" fill="{_INK}">',
        f'<rect x="{left:g}" y="{top:g}" width="{width}" height="{height}" fill="white"/>',
        *body,
        "</svg>\n",
    ]
    return "\n".join(lines)
