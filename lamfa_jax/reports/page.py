"""A result as one HTML file that needs no network, and as a notebook's output."""

import dataclasses
import importlib.resources
import json
import math
from html import escape

import lamfa_jax
from lamfa_jax.reports import plots
from lamfa_jax.reports.explorer import MAX_TOOLTIP_CHARS, Explorer, explore_result
from lamfa_jax.reports.svg import to_svg
from lamfa_jax.results.result import Disagreement, Result
from lamfa_jax.results.summary import detail_rows, percent, printable, show_word

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
_LONG_REGEX = 120


def to_html(result: Result) -> str:
    """The report. Without scripts, it lacks only the slider and the tracing box."""
    explorer = explore_result(result)
    # With no "<" in it, nothing that a symbol spells can end the script.
    data = json.dumps(explorer.data, separators=(",", ":")).replace("<", "\\u003c")
    title = printable(result.regex or f"{result.dfa.num_states} states")[:60]
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="lamfa-jax {lamfa_jax.__version__}">
<link rel="icon" href="data:,">
<title>{escape(title)} · lamfa</title>
<style>{_asset("report.css")}</style>
</head>
<body>
<main>
{_answer(result)}
{_diagram(explorer)}
<div class="pair">{_frontier(explorer)}{_TRACER}</div>
<div class="pair">{_hidden_states(result)}{_agreement(result)}</div>
{_disagreements(result)}
{_details(result)}
</main>
<script type="application/json" id="data">{data}</script>
<script>{_asset("report.js")}</script>
</body>
</html>
"""


def to_notebook_html(result: Result) -> str:
    """The summary above the diagram, with no script or style sheet: notebooks strip those."""
    return (
        f'<div><pre style="white-space: pre-wrap">{escape(result.summary())}</pre>'
        '<div style="overflow: auto; max-height: 600px">'
        f"{to_svg(result.dfa, max_tooltip=MAX_TOOLTIP_CHARS)}</div></div>"
    )


def _asset(name: str) -> str:
    return importlib.resources.files("lamfa_jax.reports").joinpath(name).read_text("utf-8")


def _sentence(text: str) -> str:
    return escape(printable(text[:1].upper() + text[1:].removesuffix("."))) + "."


def _section(name: str, title: str, content: str) -> str:
    heading = f'<h2 id="{name}-title">{title}</h2>'
    return f'<section id="{name}" aria-labelledby="{name}-title">{heading}\n{content}</section>\n'


def _hint(text: str) -> str:
    return f'<p class="hint">{text}</p>'


def _answer(result: Result) -> str:
    if result.regex is None:
        regex = f'<p id="regex" class="missing">{_sentence(result.regex_reason or "no regex")}</p>'
    else:
        size = "long" if len(result.regex) > _LONG_REGEX else "short"
        regex = f'<code id="regex" class="{size}">{escape(printable(result.regex))}</code>'
        regex += _hint(_sentence(result.regex_reason)) if result.regex_reason else ""
    states, symbols = result.dfa.num_states, len(result.dfa.symbols)
    figures = {
        f"state{'s' * (states != 1)}": f"{states:,}",
        f"symbol{'s' * (symbols != 1)}": f"{symbols:,}",
        "of the model's samples accepted": percent(result.fit.coverage),
        "nats per string of KL, on fresh samples": f"{result.fit.kl:.3g}",
    }
    items = "".join(f"<li><b>{escape(value)}</b> {name}</li>" for name, value in figures.items())
    return f"""<header>
<h1>What the model learned</h1>
<p id="verdict"><strong class="{escape(result.verdict)}">{escape(result.verdict)}</strong>
<span>{_sentence(result.verdict_reason)}</span></p>
{regex}
<ul class="figures">{items}</ul>
</header>"""


def _diagram(explorer: Explorer) -> str:
    templates = "".join(f"<template>{picture}</template>" for picture in explorer.pictures[1:])
    content = f"""<p id="showing" hidden>A point of the frontier, not the result.
<button type="button" id="back">Show the result</button></p>
<button type="button" id="zoom" hidden></button>
<div id="picture" tabindex="0" role="img" aria-label="The automaton's states and edges">
{explorer.pictures[0]}</div>{templates}"""
    key = "Words start at 0 and may end at a double circle. A step with no arrow is forbidden."
    return _section("diagram", "Automaton", content + _hint(key))


def _frontier(explorer: Explorer) -> str:
    stops, sizes = len(explorer.data["stops"]), len(explorer.points)
    some = f" The slider stops at {stops} of the {sizes} sizes." if stops < sizes else ""
    content = f"""{plots.frontier_plot(explorer.points, explorer.chosen)}
<div class="scripted"><label for="slider" id="size"></label>
<input type="range" id="slider" min="0" max="{stops - 1}" autocomplete="off">
<p id="stop" aria-live="polite"></p></div>"""
    hint = _hint(
        "The best automaton at each size, on the samples it was fitted to. "
        f"The ring marks the result.{some}"
    )
    return _section("frontier", "Frontier", content + hint)


_TRACER = _section(
    "tracer",
    "Trace a string",
    """<noscript><p class="hint">This needs JavaScript.</p></noscript>
<div class="scripted"><label for="word" id="word-label">Type a string</label>
<textarea id="word" rows="1" spellcheck="false" autocomplete="off" autocapitalize="off"></textarea>
<p id="outcome" role="status"></p>
<ol id="path" aria-label="The states and symbols on the way"></ol>
<div id="next" role="group" aria-label="Symbols that may come next"></div></div>""",
)


def _hidden_states(result: Result) -> str:
    if not result.hidden_states:
        return _section("hidden", "Hidden states", _hint("This result holds none."))
    hint = _hint(
        "Each dot is the model after one prefix, on its first two principal components. "
        "Colours and numbers are the result's states. A model that returns no features "
        "is shown by its predictions."
    )
    return _section("hidden", "Hidden states", plots.hidden_plot(result.hidden_states) + hint)


def _agreement(result: Result) -> str:
    if not result.agreement:
        return _section("agreement", "Agreement by length", _hint("No walk was measured."))
    fallen = next((row for row in result.agreement if row.share < 0.5), None)
    row = fallen or result.agreement[-1]
    hint = _hint(
        "Random walks on the automaton along which the model allows just the same steps. "
        f"At length {row.length:,}, that is {escape(percent(row.share))} of {row.walks:,}."
    )
    plot = plots.agreement_plot(result.agreement)
    return _section("agreement", "Agreement by length", plot + hint)


def _disagreements(result: Result) -> str:
    if not result.disagreements:
        content = _hint("No string was found on which the model and the automaton differ.")
        return _section("disagreements", "Disagreements", content)
    names = ("String", "Model", "Automaton", "Model's log-probability")
    head = "".join(f'<th scope="col">{name}</th>' for name in names)
    rows = "\n".join(_disagreement(i, x, result) for i, x in enumerate(result.disagreements))
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
    hint = _hint("The shortest that were found, each checked on the model. Choose one to trace it.")
    return _section("disagreements", "Disagreements", table + hint)


def _disagreement(index: int, found: Disagreement, result: Result) -> str:
    at_end = found.position == len(found.word)
    refusal = "forbids stopping" if at_end else f"forbids position {found.position + 1}"
    word = escape(show_word(found.word, result.dfa.symbols))
    cells = [
        f'<button type="button" data-word="{index}">{word}</button>',
        *(("allows", refusal) if found.model_allows else (refusal, "allows")),
        "−∞" if found.model_log_prob == -math.inf else f"{found.model_log_prob:.1f}",
    ]
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _details(result: Result) -> str:
    rows = [
        f"<dt>{escape(label)}</dt>" * bool(label) + f"<dd>{escape(printable(text))}</dd>"
        for label, text in detail_rows(dataclasses.replace(result, disagreements=()))
    ]
    return _section("details", "Details", f"<dl>{''.join(rows)}</dl>")
