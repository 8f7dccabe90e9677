"""The plots of a result: its frontier or hypotheses, its hidden states, its agreement by length."""

import collections
from collections.abc import Sequence

from lamfa_jax.report import charts
from lamfa_jax.report.charts import Scale
from lamfa_jax.results.result import Agreement, FrontierPoint, HiddenState
from lamfa_jax.results.summary import percent

MAX_DOTS = 1_000
MAX_LEGEND_STATES = 10  # More colours cannot be told apart, so the groups are numbered instead.
MAX_NUMBERED_STATES = 30
KL_FLOOR = 1e-4  # Smaller values are rounding, and would stretch a logarithmic axis.

_WIDTH = 480
_LEFT, _RIGHT, _TOP = 54, _WIDTH - 18, 30
# After Okabe and Ito's palette, whose colours most colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5d4e9c", "#8a8a3c")
_GOLDEN_ANGLE = 137.5


def frontier_plot(points: Sequence[FrontierPoint], chosen: FrontierPoint) -> str:
    """KL against size, with a ring around the result."""
    base, largest = 150, max(point.num_states for point in points)
    x = Scale(1, largest, _LEFT, _RIGHT, log=largest > 12)
    y = charts.log_scale([point.kl for point in points], base, _TOP, KL_FLOOR)
    places = [(x(point.num_states), y(max(point.kl, KL_FLOOR))) for point in points]
    body = [
        charts.y_axis(x, y, "KL from the model, nats per string"),
        charts.x_axis(x, base, "states with probabilities"),
        charts.line(places, width=1.5),
    ]
    for index, (point, place) in enumerate(zip(points, places, strict=True)):
        title = f"{point.num_states} states: KL {point.kl:.3g}"
        if point is chosen:
            body.append(charts.dot(place, title, "none", 8, f'stroke="{charts.INK}"'))
        radius = 3 if len(points) < 40 else 1.5
        body.append(charts.dot(place, title, radius=radius, style=f'data-point="{index}"'))
    description = f"KL at {len(points)} sizes; the result has {chosen.num_states} states"
    return charts.figure(_WIDTH, base + 42, description, body)


def hypotheses_plot(sizes: Sequence[int]) -> str:
    """The states of each hypothesis of L*, with a ring around the last."""
    base, largest = 150, max(*sizes, 1)
    x = Scale(0, len(sizes) - 1, _LEFT, _RIGHT)
    y = Scale(1, largest, base, _TOP, log=True) if largest > 40 else Scale(0, largest, base, _TOP)
    places = [(x(index), y(size)) for index, size in enumerate(sizes)]
    body = [
        charts.y_axis(x, y, "States", whole=True),
        charts.x_axis(x, base, "hypothesis"),
        charts.line(places, width=1.5),
        charts.dot(places[-1], "the result", "none", 8, f'stroke="{charts.INK}"'),
    ]
    for index in range(0, len(sizes), len(sizes) // MAX_DOTS + 1):
        title = f"hypothesis {index}: {sizes[index]} states"
        radius = 3 if len(sizes) < 40 else 1.5
        body.append(charts.dot(places[index], title, radius=radius, style=f'data-point="{index}"'))
    description = f"{len(sizes)} hypotheses; the last has {sizes[-1]} states"
    return charts.figure(_WIDTH, base + 42, description, body)


def agreement_plot(agreement: Sequence[Agreement]) -> str:
    """The share of walks that the model follows, against their length."""
    base = 256
    x = Scale(0, max(row.length for row in agreement), _LEFT, _RIGHT)
    y = Scale(0, 100, base, _TOP)
    rows = agreement[:: len(agreement) // MAX_DOTS + 1]
    places = [(x(row.length), y(100 * row.share)) for row in rows]
    body = [
        charts.y_axis(x, y, "Walks on which the model agrees", unit="%"),
        charts.x_axis(x, base, "symbols read"),
        charts.line(places),
    ]
    for row, place in zip(rows, places, strict=True):
        title = f"length {row.length}: {percent(row.share)} of {row.walks:,} walks"
        body.append(charts.dot(place, title, radius=3 if len(rows) < 40 else 1.5))
    last = agreement[-1]
    description = f"Agreement is {percent(last.share)} at length {last.length}"
    return charts.figure(_WIDTH, base + 44, description, body)


def hidden_plot(hidden: Sequence[HiddenState]) -> str:
    """A dot for each prefix. The states have colours, and a legend or numbers."""
    height, margin, hidden = 300, 22, hidden[:MAX_DOTS]
    xs, ys = [point.x for point in hidden], [point.y for point in hidden]
    # One scale for both axes, so that distances on the page are those of the projection.
    span = max(
        (max(xs) - min(xs)) / (_WIDTH - 2 * margin), (max(ys) - min(ys)) / (height - 2 * margin)
    )
    middle = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
    groups = collections.defaultdict(list)
    for point in hidden:
        across, up = (point.x - middle[0]) / (span or 1), (point.y - middle[1]) / (span or 1)
        groups[point.state].append((_WIDTH / 2 + across, height / 2 - up))
    body, keyed = [], len(groups) <= MAX_LEGEND_STATES
    for state, places in sorted(groups.items()):
        dots = (charts.dot(place, f"state {state}", _colour(state), 4) for place in places)
        body.append(f'<g data-cloud="{state}" fill-opacity="0.6">{"".join(dots)}</g>')
    body += _legend(sorted(groups), height + 8) if keyed else _state_numbers(groups)
    description = f"{len(hidden)} hidden states in {len(groups)} states of the automaton"
    return charts.figure(_WIDTH, height + 20 * keyed, description, body)


def _legend(states: Sequence[int], y: float) -> list[str]:
    parts = [charts.text("State", 4, y + 4, "start")]
    for index, state in enumerate(states):
        x = 54 + 42 * index
        key = charts.dot((x, y), f"state {state}", _colour(state), 5)
        parts.append(f"<g>{key}{charts.text(str(state), x + 9, y + 4, 'start')}</g>")
    return parts


def _state_numbers(groups: dict[int, list[charts.Point]]) -> list[str]:
    """Numbers the largest groups at their most central dots. Close ones share a label."""
    style = f'fill="{charts.INK}" font-weight="700" pointer-events="none" {charts.HALO}'
    labels: dict[complex, list[int]] = {}
    for state in sorted(groups, key=lambda state: -len(groups[state]))[:MAX_NUMBERED_STATES]:
        places = [complex(*place) for place in groups[state]]
        mean = sum(places) / len(places)
        central = places[min((abs(place - mean), i) for i, place in enumerate(places))[1]]
        near = (at for at in labels if abs(at - central) < 24)
        labels.setdefault(next(near, central), []).append(state)
    texts = []
    for at, states in labels.items():
        names = ",".join(map(str, sorted(states[:3]))) + "…" * (len(states) > 3)
        across = min(max(at.real, 4 * len(names)), _WIDTH - 4 * len(names))
        texts.append(charts.text(names, across, at.imag - 8, style=style))
    return texts


def _colour(state: int) -> str:
    if state < len(_COLOURS):
        return _COLOURS[state]
    return f"hsl({state * _GOLDEN_ANGLE % 360:.0f}, 60%, {34 + state % 3 * 10}%)"
