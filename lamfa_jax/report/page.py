"""A result as one HTML file that needs no network. report.html or audit.html lays it out."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.automata.spelling import brackets
from lamfa_jax.report import audit_diagram, diagram
from lamfa_jax.results.answers import AnswersResult
from lamfa_jax.results.audit import Audit, share, step_name
from lamfa_jax.results.data_result import DataResult
from lamfa_jax.results.result import LStarResult, Result
from lamfa_jax.results.summary import counted, percent, printable, show_word
from lamfa_jax.version import __version__

MAX_COUNTEREXAMPLES = 30
MAX_AUDIT_ROWS = 40
MAX_SPREAD = 40  # Automata on the slider, besides the result and those that a listed word needs.
MAX_EDGES = 1_000_000  # In the result's table, with like symbols counted once.
MAX_OTHER_EDGES = 200_000  # In the others' tables together.
MAX_OTHER_ARROWS = 500  # In their diagrams together. One without a diagram shows neighbours.
MAX_REGEX_STATES = 8
MAX_REGEX_CHARS = 200

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lamfa_jax.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_TEMPLATES.filters.update(percent=percent, printable=printable)


@dataclasses.dataclass(frozen=True)
class _Stop:
    """An automaton that the slider can show."""

    dfa: DFA
    name: str  # As a sentence would call it.
    label: str  # Above the slider.
    dot: int | None  # Its place in the plot.
    note: str = ""  # Without one, the page compares it with the result.


def to_html(result: Result | LStarResult) -> str:
    """The report. Without scripts, it lacks only the slider, the tracing box and the neighbours."""
    if isinstance(result, LStarResult):
        stops, chosen = _hypotheses(result), len(result.hypotheses) - 1
        needed = [result.simplest or 0, *range(min(chosen, MAX_COUNTEREXAMPLES))]
        details = result.detail_rows()
    else:
        (stops, chosen), needed = _frontier(result), []
        # Without the rows that have a place of their own.
        details = dataclasses.replace(result, disagreements=(), bounds=None).detail_rows()
    languages, number = _languages(stops, [chosen, *needed, *_spread(len(stops))], result.dfa)
    pictures = [language.pop("picture") for language in languages]
    symbols, direct = result.dfa.symbols, isinstance(result, DataResult)
    answers = result.answers if isinstance(result, AnswersResult) else None
    slider = [
        vars(stop) | {"dfa": number[index], "id": index}
        for index, stop in enumerate(stops)
        if index in number
    ]
    return _TEMPLATES.get_template("report.html").render(
        result=result,
        lstar=isinstance(result, LStarResult),
        details=details,
        stops=stops,
        chosen=chosen,
        traceable=number,
        pictures=pictures,
        plots=None if direct or answers else _plots(),
        answers=answers,
        direct=direct,
        show_word=functools.partial(show_word, symbols=symbols),
        max_counterexamples=MAX_COUNTEREXAMPLES,
        version=__version__,
        data={
            "symbols": symbols,
            "brackets": brackets(symbols),
            "languages": languages,
            "stops": slider,
            "chosen": chosen,
        },
    )


def audit_html(audit: Audit) -> str:
    return _TEMPLATES.get_template("audit.html").render(
        audit=audit,
        picture=audit_diagram.to_svg(audit),
        examples=audit.examples(),
        plots=_plots(),
        share=share,
        step_name=step_name,
        show_word=functools.partial(show_word, symbols=audit.intended.symbols),
        max_rows=MAX_AUDIT_ROWS,
        version=__version__,
    )


def _plots() -> Any:
    """matplotlib takes longer to import than a file's rule takes to learn."""
    from lamfa_jax.report import plots

    return plots


def _frontier(result: Result) -> tuple[list[_Stop], int]:
    """The stops, and which is the result. If it is not on the frontier, it has no dot there."""
    stops, size, chosen = [], result.pdfa.num_states, None
    for index, point in enumerate(result.frontier):
        name = f"the frontier's automaton of {counted(point.num_states, 'state')}"
        if point.num_states == size and _key(point.dfa) == _key(result.dfa):
            name, chosen = "the result", index
        fewer = f" ({point.dfa.num_states:,} without probabilities)"
        label = counted(point.num_states, "state")
        label += fewer * (point.dfa.num_states != point.num_states)
        stops.append(_Stop(point.dfa, name, f"{label}, KL {point.kl:.3g}", index))
    if chosen is None:
        chosen = sum(point.num_states <= size for point in result.frontier)
        stops.insert(chosen, _Stop(result.dfa, "the result", counted(size, "state"), None))
    return stops, chosen


def _hypotheses(result: LStarResult) -> list[_Stop]:
    stops = []
    for index, dfa in enumerate(result.hypotheses):
        name, note = "the result", ""
        if index < len(result.hypotheses) - 1:
            verb = "accepts" if result.refutations[index].accepted else "rejects"
            word = show_word(result.counterexamples[index], dfa.symbols)
            name, note = f"hypothesis {index}", f"Unlike it, the network {verb} {word}."
        label = f"Hypothesis {index}: {counted(dfa.num_states, 'state')}"
        stops.append(_Stop(dfa, name, label, index, note))
    return stops


def _key(dfa: DFA) -> tuple[bytes, bytes]:
    """Minimal DFAs of one language have one table."""
    return dfa.delta.tobytes(), dfa.accepting.tobytes()


def _spread(count: int) -> list[int]:
    """The first few, where a state more changes most, and an even spread of the rest."""
    first = min(count - 1, MAX_SPREAD // 2)
    return [*range(first), *np.linspace(first, count - 1, MAX_SPREAD - first).astype(int).tolist()]


def _languages(
    stops: Sequence[_Stop], wanted: Iterable[int], own: DFA
) -> tuple[list[dict[str, Any]], dict[int, int]]:
    """The result's language and those others that fit the limits, and which is each stop's."""
    languages = [{"table": _table(own, MAX_EDGES)[0], "picture": diagram.to_svg(own)}]
    known, number = {_key(own): 0}, {}
    spare_edges, spare_arrows = MAX_OTHER_EDGES, MAX_OTHER_ARROWS
    for index in dict.fromkeys(wanted):
        dfa = stops[index].dfa
        if dfa.symbols != own.symbols:
            continue
        if _key(dfa) not in known:
            table, edges = _table(dfa, spare_edges - len(dfa.symbols))
            if table is None:
                continue
            spare_edges -= edges + len(dfa.symbols)
            arrows = sum(len(set(row[1::2])) for row in table["rows"])
            drawn = arrows <= min(spare_arrows, diagram.MAX_LAYERED_ARROWS)
            spare_arrows -= arrows * drawn
            known[_key(dfa)] = len(languages)
            picture = diagram.to_svg(dfa) if drawn else ""
            languages.append({"table": table, "picture": picture, **_regex(dfa)})
        number[index] = known[_key(dfa)]
    return languages, number


def _table(dfa: DFA, max_edges: int) -> tuple[Any, int]:
    """The table for report.js, or None if it has too many edges, and how many it has.

    Symbols that act alike share a column. A row is [column, target, column, target, ...].
    """
    delta = np.where(dfa.live[dfa.delta] & dfa.live[:, None], dfa.delta, -1)
    number: dict[bytes, int] = {}
    columns = [number.setdefault(column.tobytes(), len(number)) for column in delta.T]
    delta = delta[:, np.unique(np.array(columns, int), return_index=True)[1]]
    edges = int((delta >= 0).sum())
    if edges > max_edges:
        return None, edges
    sources, used = np.nonzero(delta >= 0)
    pairs = np.column_stack([used, delta[sources, used]]).ravel()
    rows = np.split(pairs, 2 * np.searchsorted(sources, np.arange(1, len(delta))))
    table = {"columns": columns, "rows": [row.tolist() for row in rows]}
    return table | {"accepting": dfa.accepting.astype(int).tolist()}, edges


def _regex(dfa: DFA) -> dict[str, str | None]:
    if dfa.num_states > MAX_REGEX_STATES:
        why = f"besides the result, only automata of up to {MAX_REGEX_STATES} states get one here"
        return {"regex": None, "reason": why}
    found = to_regex(dfa, MAX_REGEX_CHARS)
    return {"regex": found.pattern and printable(found.pattern), "reason": found.reason}
