"""The plots, as PNG. Each has a panel for each language and model."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from PIL import Image

from experiments.paper import measures
from experiments.paper.plan import CURVES, NETWORK
from experiments.paper.records import Cell, Curves
from experiments.paper.results import Results
from experiments.paper.tables import HEADINGS

_BLUE, _SKY, _ORANGE, _GREY = "#0072b2", "#56b4e9", "#e69f00", "#7b8794"
_STATE_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_SHAPES = "os^vDP*<"
_PANEL_INCHES = (2.3, 1.75)
_PALETTE_SIZE = 96

Draw = Callable[[Axes, Results, Cell, Curves], None]


def draw_all(results: Results, cells: list[Cell]) -> dict[str, bytes]:
    """By file name. The cells are of one seed."""
    plots: dict[str, tuple[Draw, str, str]] = {
        "hidden_states": (_hidden, "colour: true state (black: illegal); shape: cluster", ""),
        "valid_by_k": (_by_k("valid"), "clusters before merging, k", "valid %"),
        "cross_entropy_by_k": (_by_k("cross_entropy"), "clusters before merging, k", "nats"),
        "accuracy_by_length": (_accuracy, "length", "accuracy %"),
    }
    return {f"{name}.png": _panels(results, cells, *plot) for name, plot in plots.items()}


def _panels(results: Results, cells: list[Cell], draw: Draw, across: str, up: str) -> bytes:
    languages = list(dict.fromkeys(cell.language for cell in cells))
    models = [model for model in results.models if any(cell.model == model for cell in cells)]
    size = max(_PANEL_INCHES[0] * len(languages), 6), _PANEL_INCHES[1] * len(models) + 0.8
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(models), len(languages), squeeze=False)
    legend: dict[str, Any] = {}
    for axes in grid.flat:
        axes.set_axis_off()
    for cell in cells:
        axes = grid[models.index(cell.model), languages.index(cell.language)]
        axes.set_axis_on()
        axes.set_title(f"{cell.language}, {cell.model}", fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, results, cell, results.get(cell, CURVES))
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    if legend:
        place: dict[str, Any] = {"loc": "outside upper center", "ncols": len(legend)}
        figure.legend(list(legend.values()), list(legend), frameon=False, fontsize=9, **place)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
    drawn, small = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    image = Image.open(drawn).convert("RGB")
    image.quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE).save(small, "png", optimize=True)
    return small.getvalue()


def _hidden(axes: Axes, results: Results, cell: Cell, curves: Curves) -> None:
    hidden = curves.hidden
    x, y, clusters = map(np.array, (hidden.x, hidden.y, hidden.clusters))
    colours = np.array(
        [_STATE_COLOURS[q % len(_STATE_COLOURS)] if q >= 0 else (0, 0, 0, 1) for q in hidden.states]
    )
    for cluster in np.unique(clusters):
        ours, shape = clusters == cluster, _SHAPES[cluster % len(_SHAPES)]
        axes.scatter(x[ours], y[ours], 22, colours[ours], marker=shape, alpha=0.7, lw=0)
    axes.set(xticks=[], yticks=[])


def _by_k(field: str) -> Draw:
    def draw(axes: Axes, results: Results, cell: Cell, curves: Curves) -> None:
        ks = [point.k for point in curves.by_k]
        for when, style, colour in (("before", "s-", _ORANGE), ("after", ".-", _BLUE)):
            values = [getattr(getattr(point, when), field) for point in curves.by_k]
            axes.plot(ks, values, style, color=colour, markersize=5, label=f"{when} merging")
        if network := results.get(cell, NETWORK):
            axes.axhline(getattr(network, field), color=_GREY, linestyle=":", label="network")
        axes.set_xscale("log", base=2)
        axes.set_xticks(ks, list(map(str, ks)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.ticklabel_format(axis="y", useOffset=False)
        if field == "valid":
            axes.set_ylim(-5, 105)

    return draw


def _accuracy(axes: Axes, results: Results, cell: Cell, curves: Curves) -> None:
    lengths = np.arange(1, len(curves.accuracy) + 1)
    axes.plot(lengths, curves.accuracy, color="black", linewidth=0.7, zorder=3, label="network")
    axes.set_ylim(-5, 105)
    if not (network := results.get(cell, NETWORK)):
        return
    symbols = network.truth.symbols
    words = (tuple(symbols[int(index)] for index in walk.split()) for walk in curves.walks)
    walks = measures.Strings.of(words, symbols)
    for part, style, colour in (("auto", "-", _SKY), ("lamfa", ":", _ORANGE)):
        if found := results.get(cell, part):
            accepts = measures.automaton_accepts(found.dfa, walks)
            accuracy = measures.accuracy_by_length(accepts, network.truth, walks)
            axes.plot(lengths, accuracy, style, color=colour, lw=3, label=HEADINGS.get(part, part))
