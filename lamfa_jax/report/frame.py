"""What every report has: the file around it, the answer, the diagram and the tracing box."""

import importlib.resources
import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import lamfa_jax
from lamfa_jax.results.result import LStarResult, Result
from lamfa_jax.results.summary import Row, printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
_LONG_REGEX = 120


def document(result: Result | LStarResult, parts: Iterable[str], data: Mapping[str, Any]) -> str:
    """One HTML file that needs no network. `data` is for report.js."""
    # With no "<" in it, nothing that a symbol spells can end the script.
    script_data = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    title = printable(result.regex or f"{result.dfa.num_states} states")[:60]
    body = "\n".join(parts)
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
{body}
</main>
<script type="application/json" id="data">{script_data}</script>
<script>{_asset("report.js")}</script>
</body>
</html>
"""


def _asset(name: str) -> str:
    return importlib.resources.files("lamfa_jax.report").joinpath(name).read_text("utf-8")


def sentence(text: str) -> str:
    return escape(printable(text[:1].upper() + text[1:].removesuffix("."))) + "."


def section(name: str, title: str, content: str) -> str:
    heading = f'<h2 id="{name}-title">{title}</h2>'
    return f'<section id="{name}" aria-labelledby="{name}-title">{heading}\n{content}</section>\n'


def hint(text: str) -> str:
    return f'<p class="hint">{text}</p>'


def pair(left: str, right: str) -> str:
    return f'<div class="pair">{left}{right}</div>'


def answer(result: Result | LStarResult, more_figures: Mapping[str, str]) -> str:
    """The verdict, the regex, and a few figures by name."""
    if result.regex is None:
        regex = f'<p id="regex" class="missing">{sentence(result.regex_reason or "no regex")}</p>'
    else:
        size = "long" if len(result.regex) > _LONG_REGEX else "short"
        regex = f'<code id="regex" class="{size}">{escape(printable(result.regex))}</code>'
        regex += hint(sentence(result.regex_reason)) if result.regex_reason else ""
    states, symbols = result.dfa.num_states, len(result.dfa.symbols)
    figures = {
        f"state{'s' * (states != 1)}": f"{states:,}",
        f"symbol{'s' * (symbols != 1)}": f"{symbols:,}",
        **more_figures,
    }
    items = "".join(f"<li><b>{escape(value)}</b> {name}</li>" for name, value in figures.items())
    return f"""<header>
<h1>What the model learned</h1>
<p id="verdict"><strong class="{escape(result.verdict)}">{escape(result.verdict)}</strong>
<span>{sentence(result.verdict_reason)}</span></p>
{regex}
<ul class="figures">{items}</ul>
</header>"""


def diagram(pictures: Sequence[str], other: str) -> str:
    """The first picture, which is the result's. `other` says what the rest are."""
    templates = "".join(f"<template>{picture}</template>" for picture in pictures[1:])
    content = f"""<p id="showing" hidden>{other}, not the result.
<button type="button" id="back">Show the result</button></p>
<button type="button" id="zoom" hidden></button>
<div id="picture" tabindex="0" role="img" aria-label="The automaton's states and edges">
{pictures[0]}</div>{templates}"""
    key = "Words start at 0 and may end at a double circle. A step with no arrow is forbidden."
    return section("diagram", "Automaton", content + hint(key))


def slider(stops: int) -> str:
    return f"""
<div class="scripted"><label for="slider" id="size"></label>
<input type="range" id="slider" min="0" max="{stops - 1}" autocomplete="off">
<p id="stop" aria-live="polite"></p></div>"""


TRACER = section(
    "tracer",
    "Trace a string",
    """<noscript><p class="hint">This needs JavaScript.</p></noscript>
<div class="scripted"><label for="word" id="word-label">Type a string</label>
<textarea id="word" rows="1" spellcheck="false" autocomplete="off" autocapitalize="off"></textarea>
<p id="outcome" role="status"></p>
<ol id="path" aria-label="The states and symbols on the way"></ol>
<div id="next" role="group" aria-label="Symbols that may come next"></div></div>""",
)


def word_button(index: int, text: str) -> str:
    """A button that traces word `index` of the data's "disagreements"."""
    return f'<button type="button" data-word="{index}">{escape(text)}</button>'


def table(names: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The names and the cells are HTML."""
    head = "".join(f'<th scope="col">{name}</th>' for name in names)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def details(rows: Iterable[Row]) -> str:
    items = [
        f"<dt>{escape(label)}</dt>" * bool(label) + f"<dd>{escape(printable(text))}</dd>"
        for label, text in rows
    ]
    return section("details", "Details", f"<dl>{''.join(items)}</dl>")
