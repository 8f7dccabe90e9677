"""The plots of a result and of a timeline, as SVG whose text stays text."""

import collections
import contextlib
import functools
import io
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from xml.dom import minidom

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lamfa_jax.results.audit import Figures, NextSteps
from lamfa_jax.results.result import Agreement, HiddenState
from lamfa_jax.results.summary import counted, percent, printable
from lamfa_jax.results.timeline import Timeline, conclusion, new_languages, short_regex

MAX_DOTS = 1_000
MAX_LEGEND_STATES = 10  # More colours cannot be told apart, so the largest groups are numbered.
MAX_NUMBERED_STATES = 30
MAX_LISTED_LANGUAGES = 12  # A timeline's key lists the last ones.
KL_FLOOR = 1e-4  # Smaller values are rounding, and would stretch a logarithmic axis.

_BLUE, _INK, _PURPLE = "#1f66c1", "#1f2933", "#7c3aed"
# After Okabe and Ito's palette, whose colours most colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"]
_COLOURS += ["#5d4e9c", "#8a8a3c", "#333333", "#aaaaaa"]
_VERDICTS = {"approximate": "#b45309", "regular": "#1a7f4b"}
_KL = "KL from the model, nats per string"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lamfa",  # The same plot gives the same bytes.
    "text.parse_math": False,  # A regex may hold "$".
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "font.size": 12,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 12,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e4e7eb",
}
_RC_PARAMS = threading.Lock()  # They are the process's own, so one plot borrows them at a time.


@contextlib.contextmanager
def _our_style() -> Iterator[None]:
    """Whatever the user's style, which is put back afterwards."""
    with _RC_PARAMS, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The viewer's fonts draw the text.
        yield


class _Plot:
    """Panels one above another, in a figure whose size and margins are in points."""

    def __init__(self, width: int, heights: Sequence[int], top: int = 28, bottom: int = 44) -> None:
        gap = 44
        total = top + sum(heights) + gap * (len(heights) - 1) + bottom
        self.figure = Figure((width / 72, total / 72), dpi=72)
        self.panels = self.figure.subplots(
            len(heights), sharex=True, squeeze=False, height_ratios=heights
        )[:, 0]
        # Fixed margins, since a layout engine would draw everything twice.
        box = (60 / width, bottom / total, 1 - 20 / width, 1 - top / total)
        self.figure.subplots_adjust(*box, hspace=gap / float(np.mean(heights)))
        self.tooltips: dict[str, Sequence[str]] = {}

    def dots(self, axes: Axes, x: Any, y: Any, tooltips: Sequence[str], **style: Any) -> None:
        name = f"dots-{len(self.tooltips)}"
        self.tooltips[name] = tooltips
        style = {"c": _BLUE, "s": 30 if len(x) < 40 else 8} | style
        axes.scatter(x, y, gid=name, linewidths=0, zorder=3, clip_on=False, **style)

    def curve(self, axes: Axes, title: str, x: Any, y: Any, tooltips: Sequence[str]) -> None:
        axes.set_title(title)
        axes.plot(x, y, color=_BLUE)
        self.dots(axes, x, y, tooltips)

    def to_svg(self) -> str:
        file, no_metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self.figure.savefig(file, format="svg", metadata=no_metadata)
        document = minidom.parseString(file.getvalue())
        for group in document.getElementsByTagName("g"):
            if tooltips := self.tooltips.get(group.getAttribute("id")):
                dots = group.getElementsByTagName("use") or group.getElementsByTagName("path")
                for dot, text in zip(dots, tooltips, strict=True):
                    dot.setAttribute("class", "dot")
                    title = dot.appendChild(document.createElement("title"))
                    title.appendChild(document.createTextNode(text))
            if group.hasAttribute("id"):  # They would clash where a page has several plots.
                group.removeAttribute("id")
        return document.getElementsByTagName("svg")[0].toxml() + "\n"


def _ticks(axes: Axes, axis: Axis, values: Any, *, log: bool) -> None:
    """A few plain numbers: whole ones on a linear axis, round ones on a logarithmic one."""
    locator: ticker.Locator = ticker.MaxNLocator(5, integer=True, min_n_ticks=1)
    if log:
        axes.set(**{"xscale" if axis is axes.xaxis else "yscale": "log"})
        narrow = max(values) < 100 * min(values)
        locator = ticker.LogLocator(subs=(1, 2, 5) if narrow else (1,), numticks=6)
    axis.set_major_locator(locator)
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter("{x:,g}")


def _kl_curve(plot: _Plot, axes: Axes, x: Any, kls: Sequence[float], names: Sequence[str]) -> Any:
    """Returns the heights. A value that is not finite stands at the top."""
    top = 2 * max(filter(math.isfinite, [KL_FLOOR, *kls]))
    y = np.nan_to_num(kls, nan=top).clip(KL_FLOOR, top)
    plot.curve(
        axes, _KL, x, y, [f"{name}: KL {kl:.3g}" for name, kl in zip(names, kls, strict=True)]
    )
    _ticks(axes, axes.yaxis, y, log=True)
    axes.set_ylim(y.min() / 1.6, y.max() * 1.6)
    return y


def _share_curve(plot: _Plot, axes: Axes, title: str, x: Any, y: Any, tips: Sequence[str]) -> None:
    plot.curve(axes, title, x, y, tips)
    axes.set_ylim(-0.03, 1.03)
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])


@_our_style()
def frontier_plot(sizes: Sequence[int], kls: Sequence[float], chosen_size: int) -> str:
    """KL against size, with a dashed line at the result's size."""
    plot = _Plot(400, [130])
    (axes,) = plot.panels
    _kl_curve(plot, axes, sizes, kls, [counted(size, "state") for size in sizes])
    axes.axvline(chosen_size, color=_INK, linewidth=1, linestyle="--")
    _ticks(axes, axes.xaxis, [*sizes, chosen_size], log=max(sizes) > 12 * min(sizes))
    axes.set_xlabel("states with probabilities")
    return plot.to_svg()


@_our_style()
def hypotheses_plot(sizes: Sequence[int]) -> str:
    """The states of each hypothesis of L*, with a dashed line at the last."""
    plot = _Plot(400, [130])
    (axes,) = plot.panels
    tips = [f"hypothesis {index}: {counted(size, 'state')}" for index, size in enumerate(sizes)]
    log = max(sizes) > 40
    heights = [max(size, int(log)) for size in sizes]
    plot.curve(axes, "States", range(len(sizes)), heights, tips)
    axes.axvline(len(sizes) - 1, color=_INK, linewidth=1, linestyle="--")
    _ticks(axes, axes.xaxis, (), log=False)
    _ticks(axes, axes.yaxis, heights, log=log)
    axes.set_xlabel("hypothesis")
    return plot.to_svg()


@_our_style()
def agreement_plot(agreement: Sequence[Agreement]) -> str:
    """The share of walks that the model follows, against their length."""
    plot, rows = _Plot(400, [200]), agreement[:: len(agreement) // MAX_DOTS + 1]
    (axes,) = plot.panels
    tips = [f"length {row.length}: {percent(row.share)} of {row.walks:,} walks" for row in rows]
    x, y = [row.length for row in rows], [row.share for row in rows]
    _share_curve(plot, axes, "Walks on which the model agrees", x, y, tips)
    _ticks(axes, axes.xaxis, (), log=False)
    axes.set_xlabel("symbols read")
    return plot.to_svg()


def _share_curves(plot: _Plot, axes: Axes, title: str, x: Any, series: dict[str, Any]) -> None:
    """Several shares, with a legend. A value of None leaves a gap."""
    for index, (name, values) in enumerate(series.items()):
        y = np.array(values, float)
        if (known := np.isfinite(y)).any():
            axes.plot(x, y, color=f"C{index}", label=name)
            tips = [f"{name}: {percent(value)}" for value in y[known]]
            plot.dots(axes, np.array(x)[known], y[known], tips, c=f"C{index}")
    axes.set(title=title, ylim=(-0.03, 1.03))
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    _legend(axes)


def _legend(axes: Axes) -> None:
    """In one row, beside the title."""
    if axes.lines:
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        axes.legend(ncols=len(axes.lines), frameon=False, fontsize=10, handlelength=1, **place)


@_our_style()
def next_steps_plot(steps: Sequence[NextSteps]) -> str:
    """How legal the model's next step is, against the length of the prefix."""
    plot, rows = _Plot(400, [160]), steps[:: len(steps) // MAX_DOTS + 1]
    (axes,) = plot.panels
    series = {"likeliest step is legal": [row.top_legal for row in rows]}
    series["legal probability"] = [row.legal_mass for row in rows]
    _share_curves(plot, axes, "", [row.length for row in rows], series)
    _ticks(axes, axes.xaxis, (), log=False)
    axes.set_xlabel("symbols read")
    return plot.to_svg()


def _audit_curves(plot: _Plot, panels: Any, steps: list[int], audits: list[Figures]) -> None:
    obeying, edges, states = panels
    series: dict[str, Any] = {"samples": [x.conformance for x in audits]}
    series["likeliest next steps"] = [x.top_legal for x in audits]
    _share_curves(plot, obeying, "Obeying the intended rule", steps, series)
    for index, kind in enumerate(("false", "missing")):
        counts = [getattr(x, f"num_{kind}_edges") for x in audits]
        edges.plot(steps, counts, color=f"C{index}", label=kind)
        plot.dots(edges, steps, counts, [counted(n, f"{kind} edge") for n in counts], c=f"C{index}")
    edges.set_title("Wrong edges")
    _ticks(edges, edges.yaxis, (), log=False)
    _legend(edges)
    names = ("compression", "precision", "recall")
    series = {name: [getattr(x.state_tests, name, None) for x in audits] for name in names}
    series["best probe"] = [max((p.accuracy for p in x.probes), default=None) for x in audits]
    _share_curves(plot, states, "Having its states", steps, series)


@_our_style()
def hidden_plot(hidden: Sequence[HiddenState]) -> str:
    """A dot for each prefix. The states have colours, and a legend or numbers."""
    plot, hidden = _Plot(400, [220], top=8), hidden[:MAX_DOTS]
    (axes,) = plot.panels
    plot.figure.subplots_adjust(left=0.04)
    axes.set_axis_off()
    axes.set_aspect("equal", adjustable="datalim")  # Distances are those of the projection.
    points, states = np.array([(p.x, p.y) for p in hidden]), np.array([p.state for p in hidden])
    by_size = [state for state, _ in collections.Counter(states.tolist()).most_common()]
    colour = {state: f"C{index}" for index, state in enumerate(sorted(by_size))}
    tips, colours = [f"state {state}" for state in states], [colour[state] for state in states]
    plot.dots(axes, points[:, 0], points[:, 1], tips, c=colours, s=40, alpha=0.6)
    if len(colour) <= MAX_LEGEND_STATES:
        keys = [Line2D([], [], marker="o", ls="", color=c, label=f"{q}") for q, c in colour.items()]
        plot.figure.legend(handles=keys, loc="lower center", ncols=5, frameon=False, borderpad=0)
        return plot.to_svg()
    number: dict[str, Any] = {"size": 10, "weight": "bold", "ha": "center"}
    taken: list[np.ndarray] = []
    for state in by_size[:MAX_NUMBERED_STATES]:
        own = points[states == state]
        central = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()]
        if all(np.abs(central - other).max() > np.ptp(points, axis=0).max() / 8 for other in taken):
            taken.append(central)
            axes.annotate(f"{state}", tuple(central), (0, 7), textcoords="offset points", **number)
    return plot.to_svg()


@_our_style()
def timeline_plot(timeline: Timeline) -> str:
    """States, fit and verdict against the step. Numbers mark new languages, with a key below."""
    moments, news = timeline.moments, new_languages(timeline.moments)
    unlisted = max(len(news) - MAX_LISTED_LANGUAGES, 0)
    audits = {m.step: m.audit for m in moments if m.audit}
    heights = [80] * (6 if audits else 3) + [28]
    plot = _Plot(760, heights, top=90, bottom=60 + 22 * (len(news) - unlisted))
    states, kl, coverage, *audited, verdict = plot.panels
    if audits:
        _audit_curves(plot, audited, list(audits), list(audits.values()))
    plot.figure.subplots_adjust(left=0.13)
    plot.figure.suptitle(conclusion(timeline), x=0.02, ha="left", size=15, weight="bold")
    steps, names = [m.step for m in moments], [f"step {m.step}" for m in moments]
    sizes, shares = [m.num_states for m in moments], [m.fit.coverage for m in moments]
    tips = [f"step {m.step}: {counted(m.num_states, 'state')}" for m in moments]
    plot.curve(states, "States", steps, sizes, tips)
    _ticks(states, states.yaxis, (), log=False)
    states.set_ylim(0, 1.15 * max(*sizes, 1))
    _kl_curve(plot, kl, steps, [m.fit.kl for m in moments], names)
    tips = [f"step {m.step}: {percent(m.fit.coverage)}" for m in moments]
    title = "The model's samples that the automaton accepts"
    _share_curve(plot, coverage, title, steps, shares, tips)
    tips = [f"step {m.step}: {m.verdict}: {printable(m.verdict_reason)}" for m in moments]
    rows = [list(_VERDICTS).index(m.verdict) for m in moments]
    plot.dots(verdict, steps, rows, tips, c=[_VERDICTS[m.verdict] for m in moments])
    verdict.set(title="Verdict", ylim=(-0.5, 1.3), yticks=[0, 1], yticklabels=list(_VERDICTS))
    _ticks(verdict, verdict.xaxis, (), log=False)
    verdict.set_xlabel("training step")
    if len(steps) >= 4 and steps[0] >= 0 and steps[len(steps) // 2] <= steps[-1] / 4:
        first = 10 ** math.floor(math.log10(steps[0] or steps[1]))  # Step 0 stands just before it.
        verdict.set_xscale("symlog", linthresh=first, linscale=0.3)
        verdict.autoscale(axis="x")  # The linear axis's margin would reach far below zero.
        verdict.xaxis.set_major_formatter("{x:,.0f}")
        verdict.set_xlabel("training step (logarithmic)")
    circle = {"boxstyle": "circle,pad=0.2", "color": _PURPLE}
    badge: dict[str, Any] = {"color": "white", "size": 10, "ha": "center", "bbox": circle}
    for index, moment in enumerate(news):
        top = {"xycoords": states.get_xaxis_transform(), "annotation_clip": False}
        states.annotate(f"{index + 1}", (moment.step, 1.4), **top, **badge)
        for axes in plot.panels if index else ():
            axes.axvline(moment.step, color=_PURPLE, linewidth=1, linestyle=":")
        if index >= unlisted:
            y = 22 * (len(news) - index) - 8
            key = functools.partial(plot.figure.text, transform=None)
            key(24, y, f"{index + 1}", **badge)
            key(42, y, f"step {moment.step:,}")
            key(150, y, short_regex(moment, 78), family="monospace")
    return plot.to_svg()
