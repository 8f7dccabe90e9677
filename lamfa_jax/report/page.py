"""A result as one HTML file that needs no network, and as a notebook's output."""

import dataclasses
import math
from html import escape

from lamfa_jax.report import frame, plots
from lamfa_jax.report.explorer import MAX_TOOLTIP_CHARS, Explorer, explore_result
from lamfa_jax.report.svg import to_svg
from lamfa_jax.results.result import Disagreement, LStarResult, Result
from lamfa_jax.results.summary import detail_rows, percent, show_word


def to_html(result: Result) -> str:
    """The report. Without scripts, it lacks only the slider and the tracing box."""
    explorer = explore_result(result)
    figures = {
        "of the model's samples accepted": percent(result.fit.coverage),
        "nats per string of KL, on fresh samples": f"{result.fit.kl:.3g}",
    }
    parts = [
        frame.answer(result, figures),
        frame.diagram(explorer.pictures, "A point of the frontier"),
        frame.pair(_frontier(explorer), frame.TRACER),
        frame.pair(_hidden_states(result), _agreement(result)),
        _disagreements(result),
        frame.details(detail_rows(dataclasses.replace(result, disagreements=()))),
    ]
    return frame.document(result, parts, explorer.data)


def to_notebook_html(result: Result | LStarResult) -> str:
    """The summary above the diagram, with no script or style sheet: notebooks strip those."""
    return (
        f'<div><pre style="white-space: pre-wrap">{escape(result.summary())}</pre>'
        '<div style="overflow: auto; max-height: 600px">'
        f"{to_svg(result.dfa, max_tooltip=MAX_TOOLTIP_CHARS)}</div></div>"
    )


def _frontier(explorer: Explorer) -> str:
    stops, sizes = len(explorer.data["stops"]), len(explorer.points)
    some = f" The slider stops at {stops} of the {sizes} sizes." if stops < sizes else ""
    content = plots.frontier_plot(explorer.points, explorer.chosen) + frame.slider(stops)
    hint = frame.hint(
        "The best automaton at each size, on the samples it was fitted to. "
        f"The ring marks the result.{some}"
    )
    return frame.section("frontier", "Frontier", content + hint)


def _hidden_states(result: Result) -> str:
    if not result.hidden_states:
        return frame.section("hidden", "Hidden states", frame.hint("This result holds none."))
    hint = frame.hint(
        "Each dot is the model after one prefix, on its first two principal components. "
        "Colours and numbers are the result's states. A model that returns no features "
        "is shown by its predictions."
    )
    return frame.section("hidden", "Hidden states", plots.hidden_plot(result.hidden_states) + hint)


def _agreement(result: Result) -> str:
    if not result.agreement:
        return frame.section(
            "agreement", "Agreement by length", frame.hint("No walk was measured.")
        )
    fallen = next((row for row in result.agreement if row.share < 0.5), None)
    row = fallen or result.agreement[-1]
    hint = frame.hint(
        "Random walks on the automaton along which the model allows just the same steps. "
        f"At length {row.length:,}, that is {escape(percent(row.share))} of {row.walks:,}."
    )
    plot = plots.agreement_plot(result.agreement)
    return frame.section("agreement", "Agreement by length", plot + hint)


def _disagreements(result: Result) -> str:
    if not result.disagreements:
        content = frame.hint("No string was found on which the model and the automaton differ.")
        return frame.section("disagreements", "Disagreements", content)
    names = ("String", "Model", "Automaton", "Model's log-probability")
    rows = [_disagreement(i, x, result) for i, x in enumerate(result.disagreements)]
    hint = "The shortest that were found, each checked on the model. Choose one to trace it."
    content = frame.table(names, rows) + frame.hint(hint)
    return frame.section("disagreements", "Disagreements", content)


def _disagreement(index: int, found: Disagreement, result: Result) -> list[str]:
    at_end = found.position == len(found.word)
    refusal = "forbids stopping" if at_end else f"forbids position {found.position + 1}"
    return [
        frame.word_button(index, show_word(found.word, result.dfa.symbols)),
        *(("allows", refusal) if found.model_allows else (refusal, "allows")),
        "−∞" if found.model_log_prob == -math.inf else f"{found.model_log_prob:.1f}",
    ]
