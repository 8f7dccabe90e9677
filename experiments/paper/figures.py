"""The grid's pictures, of the seed for which most cells have curves."""

import html
import io
import re
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.paper import measures
from experiments.paper.records import CURVES, NETWORK, Cell
from experiments.paper.results import Results
from experiments.paper.tables import HEADINGS
from lamfa_jax import DFA
from lamfa_jax.report.diagram import to_svg

_BLUE, _SKY, _ORANGE = "#0072b2", "#56b4e9", "#e69f00"
_PANEL = 390  # Pixels across one automaton.


def draw_all(results: Results) -> dict[str, bytes]:
    """By file name."""
    cells = [
        cell for cell in results.cells() if results.get(cell, CURVES) and results.get(cell, NETWORK)
    ]
    if not cells:
        return {}
    seed = statistics.mode(sorted(cell.seed for cell in cells))
    cells = [cell for cell in cells if cell.seed == seed]
    plots: dict[str, tuple[Callable[[Axes, Results, Cell], None], str, str]] = {
        "hidden_states": (
            _hidden,
            "two principal components; colour: true state; shape: cluster",
            "",
        ),
        "valid_by_k": (partial(_by_k, "valid"), "clusters before merging, k", "valid %"),
        "cross_entropy_by_k": (
            partial(_by_k, "cross_entropy"),
            "clusters before merging, k",
            "nats",
        ),
        "accuracy_by_length": (_accuracy, "length", "prefixes classed rightly, %"),
    }
    pictures = {f"{name}.png": _panels(results, cells, *plot) for name, plot in plots.items()}
    return pictures | {"automata.svg": _automata(results, cells).encode()}


def _panels(
    results: Results, cells: list[Cell], draw: Callable[..., None], x: str, y: str
) -> bytes:
    languages = list(dict.fromkeys(cell.language for cell in cells))
    models = list(dict.fromkeys(cell.model for cell in cells))
    size = max(2.3 * len(languages), 6), 1.75 * len(models) + 0.8
    figure, legend = Figure(figsize=size, layout="constrained"), dict[str, Any]()
    for cell in cells:
        place = models.index(cell.model) * len(languages) + languages.index(cell.language)
        axes = figure.add_subplot(len(models), len(languages), place + 1)
        axes.set_title(f"{cell.language}, {cell.model}", fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, results, cell)
        legend |= {
            label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    if legend:
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel(x, fontsize=10)
    figure.supylabel(y, fontsize=10)
    figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


def _hidden(axes: Axes, results: Results, cell: Cell) -> None:
    hidden = results.get(cell, CURVES).hidden
    x, y, clusters = map(np.array, (hidden.x, hidden.y, hidden.clusters))
    colours = np.array([f"C{state}" if state >= 0 else "black" for state in hidden.states])
    for cluster, shape in enumerate("os^vDP*<"):
        ours = clusters == cluster
        axes.scatter(x[ours], y[ours], 22, colours[ours].tolist(), marker=shape, alpha=0.7, lw=0)
    axes.set(xticks=[], yticks=[])


def _by_k(field: str, axes: Axes, results: Results, cell: Cell) -> None:
    points = results.get(cell, CURVES).by_k
    for when, style, colour in (("before", "s-", _ORANGE), ("after", ".-", _BLUE)):
        values = [getattr(getattr(point, when), field) for point in points]
        axes.plot([str(p.k) for p in points], values, style, color=colour, label=f"{when} merging")
    axes.axhline(getattr(results.get(cell, NETWORK), field), color="grey", ls=":", label="network")
    axes.ticklabel_format(axis="y", useOffset=False)
    if field == "valid":
        axes.set_ylim(-5, 105)


def _accuracy(axes: Axes, results: Results, cell: Cell) -> None:
    curves, truth = results.get(cell, CURVES), results.get(cell, NETWORK).truth
    lengths = np.arange(1, len(curves.accuracy) + 1)
    axes.plot(lengths, curves.accuracy, color="black", linewidth=0.7, zorder=3, label="network")
    axes.set_ylim(-5, 105)
    words = (tuple(truth.symbols[int(index)] for index in walk.split()) for walk in curves.walks)
    walks = measures.Strings.of(words, truth.symbols)
    for part, style, colour in (("auto", "-", _SKY), ("lamfa", ":", _ORANGE)):
        if found := results.get(cell, part):
            accepts = measures.automaton_accepts(found.dfa, walks)
            accuracy = measures.accuracy_by_length(accepts, truth, walks)
            axes.plot(lengths, accuracy, style, color=colour, lw=3, label=HEADINGS.get(part, part))


def _automata(results: Results, cells: list[Cell]) -> str:
    """A row for each cell: the true automaton, beside those of auto and lamfa."""
    body, top = ['<rect width="100%" height="100%" fill="#fff"/>'], 0.0
    for cell in cells:
        panels: dict[str, DFA] = {f"{cell.language}: true": results.get(cell, NETWORK).truth}
        for part in ("auto", "lamfa"):
            if found := results.get(cell, part):
                outcome = ", exact" * found.exact + ", exact but for ε" * found.only_empty
                panels[f"{HEADINGS.get(part, part)}{outcome}: {cell.model}"] = found.dfa
        heights = []
        for column, (caption, dfa) in enumerate(panels.items()):
            picture, left = to_svg(dfa), column * (_PANEL + 10) + 5
            width, height = map(float, re.findall(r'viewBox="([^"]*)"', picture)[0].split()[2:])
            scale = min(0.8, _PANEL / width)
            heights.append(height * scale)
            body.append(f'<text x="{left}" y="{top + 19:.0f}">{html.escape(caption)}</text>')
            place = f"translate({left} {top + 24:.0f}) scale({scale:.3f})"
            body.append(f'<g transform="{place}">{picture[picture.index("<svg") :]}</g>')
        top += max(heights) + 40
    frame = (
        f'width="{3 * (_PANEL + 10)}" height="{top:.0f}" font-family="sans-serif" font-size="14"'
    )
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *body, "</svg>\n"])
