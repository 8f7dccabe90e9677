"""A timeline as one picture: states, fit and verdict against the step."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from lamfa_jax.report import charts
from lamfa_jax.report.charts import Scale
from lamfa_jax.report.plots import KL_FLOOR
from lamfa_jax.results.summary import percent, printable
from lamfa_jax.results.timeline import Moment, Timeline, conclusion, new_languages, short_regex

MAX_LISTED = 12  # The key lists the last languages.

_WIDTH, _LEFT, _RIGHT = 760, 70, 730
_TOP, _PANEL, _GAP = 96, 84, 50
_VERDICTS = _TOP + 3 * (_PANEL + _GAP)
_BASE = _VERDICTS + 16
_ROW = 22
_CHANGE = "#7c3aed"
_MONO = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" xml:space="preserve"'


def timeline_plot(timeline: Timeline) -> str:
    """Numbered lines mark each new language, and a key below gives its regex."""
    moments, news = timeline.moments, new_languages(timeline.moments)
    x, ticks, name = _step_axis([moment.step for moment in moments])
    heading = f'font-size="16" font-weight="600" fill="{charts.INK}"'
    key = list(_key(news))
    body = [
        charts.text(conclusion(timeline), _LEFT - 44, 28, "start", heading),
        *_changes(news, x),
        *_panels(moments, x),
        *_verdicts(moments, x),
        charts.x_axis(x, _BASE, name, ticks),
        *key,
    ]
    return charts.figure(_WIDTH, _BASE + 60 + _ROW * len(key), conclusion(timeline), body)


def _step_axis(steps: Sequence[int]) -> tuple[Scale, list[float], str]:
    """Logarithmic if most checkpoints are early. Step 0 then stands just before the first."""
    if len(steps) < 4 or steps[len(steps) // 2] > 0.25 * steps[-1]:
        x = Scale(steps[0], steps[-1], _LEFT, _RIGHT)
        return x, x.ticks(whole=True), "training step"
    first = steps[0] or steps[1]
    x = Scale(steps[0] or first / 2, steps[-1], _LEFT, _RIGHT, log=True)
    ticks = [0.0] * (steps[0] == 0) + [tick for tick in x.ticks() if tick >= first]
    return x, ticks, "training step (logarithmic)"


def _panels(moments: Sequence[Moment], x: Scale) -> Iterator[str]:
    def panel(y: Scale, value: Callable[[Moment], float], label: Callable[[Moment], str]) -> str:
        places = [(x(moment.step), y(value(moment))) for moment in moments]
        titles = [f"step {moment.step}: {label(moment)}" for moment in moments]
        return charts.line(places) + "".join(map(charts.dot, places, titles))

    edges = [(top + _PANEL, top) for top in range(_TOP, _VERDICTS, _PANEL + _GAP)]
    y = Scale(0, max(moment.num_states for moment in moments) + 1, *edges[0])
    yield charts.y_axis(x, y, "States", whole=True)
    yield panel(y, lambda m: m.num_states, lambda m: f"{m.num_states} states")
    y = charts.log_scale([moment.fit.kl for moment in moments], *edges[1], KL_FLOOR)
    yield charts.y_axis(x, y, "KL from the model, nats per string")
    yield panel(y, lambda m: max(m.fit.kl, KL_FLOOR), lambda m: f"KL {m.fit.kl:.3g}")
    y = Scale(0, 100, *edges[2])
    yield charts.y_axis(x, y, "The model's samples that the automaton accepts", unit="%")
    yield panel(y, lambda m: 100 * m.fit.coverage, lambda m: percent(m.fit.coverage))


def _verdicts(moments: Sequence[Moment], x: Scale) -> Iterator[str]:
    """Filled or hollow, so that the colour is not needed."""
    paints = {
        "regular": (charts.GREEN, ""),
        "approximate": ("white", f'stroke="{charts.AMBER}" stroke-width="2"'),
    }
    yield charts.title("Verdict", _LEFT - 44, _VERDICTS - 18)
    for left, (verdict, (fill, rim)) in zip((100, 176), paints.items(), strict=True):
        yield charts.dot((left, _VERDICTS - 22), verdict, fill, 4, rim)
        yield charts.text(verdict, left + 9, _VERDICTS - 18, "start", charts.HALO)
    for moment in moments:
        fill, rim = paints[moment.verdict]
        title = f"step {moment.step}: {moment.verdict}: {printable(moment.verdict_reason)}"
        yield charts.dot((x(moment.step), _VERDICTS), title, fill, 5, rim)


def _changes(news: Sequence[Moment], x: Scale) -> Iterator[str]:
    for number, moment in enumerate(news, 1):
        at = x(moment.step)
        if number > 1:
            style = 'class="change" stroke-dasharray="3 4"'
            yield charts.line([(at, 60), (at, _BASE)], _CHANGE, 1, style)
        yield _badge(number, moment, at, 54)


def _key(news: Sequence[Moment]) -> Iterator[str]:
    listed = list(enumerate(news, 1))[-MAX_LISTED:]
    for (number, moment), y in zip(listed, itertools.count(_BASE + 60, _ROW), strict=False):
        yield (
            _badge(number, moment, _LEFT - 34, y)
            + charts.text(f"step {moment.step:,}", _LEFT - 18, y + 4, "start")
            + charts.text(short_regex(moment, 78), 150, y + 4, "start", _MONO)
        )


def _badge(number: int, moment: Moment, x: float, y: float) -> str:
    style = 'fill="white" font-size="11" font-weight="600" pointer-events="none"'
    title = f"step {moment.step}: {short_regex(moment, 200)}"
    return charts.dot((x, y), title, _CHANGE, 9) + charts.text(str(number), x, y + 4, style=style)
