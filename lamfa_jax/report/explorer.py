"""What the report's slider and tracing box work on, within limits of size and time."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamfa_jax.automata.compare import differences
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.automata.spelling import brackets
from lamfa_jax.report.svg import to_svg
from lamfa_jax.results.result import FrontierPoint, LStarResult, Result
from lamfa_jax.results.summary import printable, show_word

MAX_LANGUAGES = 20  # On the slider, besides the result's own.
MAX_OTHER_STATES = 30  # Drawn of each of those.
MAX_OTHER_BYTES = 1_000_000  # Of their pictures together.
MAX_TRACED_CELLS = 200_000  # In the result's table, and in the others' together.
MAX_REGEX_STATES = 8
MAX_TOOLTIP_CHARS = 200

Key = tuple[bytes, bytes]


@dataclasses.dataclass(frozen=True)
class Explorer:
    """The frontier with the result in its place, and the automata that the page can show."""

    points: list[FrontierPoint]
    chosen: FrontierPoint
    pictures: list[str]  # One a language; the first is the result's.
    data: dict[str, Any]  # For report.js.


def explore_result(result: Result) -> Explorer:
    """Sizes with the same language share a picture and a table."""
    points, chosen = _with_result(result)
    dfas = {_key(dfa): dfa for dfa in (result.dfa, *(point.dfa for point in points))}
    own = result.dfa
    pictures, languages, number = _languages(list(dfas.values()))
    notes = {key: _comparison(dfas[key], dfas[_key(own)]) for key in number}
    stops = [
        {"point": index, "language": number[key], "size": _size(point), "note": notes[key]}
        | ({"note": "This is the result.", "chosen": True} if point is chosen else {})
        for index, point in enumerate(points)
        if (key := _key(point.dfa)) in number
    ]
    data = {
        "symbols": own.symbols,
        "brackets": brackets(own.symbols),
        "languages": languages,
        "stops": stops,
        "disagreements": [disagreement.word for disagreement in result.disagreements],
    }
    return Explorer(points, chosen, pictures, data)


def explore_hypotheses(result: LStarResult, shown: int) -> tuple[list[str], dict[str, Any]]:
    """The pictures, and the data for report.js with the first `shown` counterexamples."""
    own, simplest = result.dfa, result.hypotheses[result.simplest or 0]
    dfas = {_key(dfa): dfa for dfa in (own, simplest, *result.hypotheses)}
    pictures, languages, number = _languages(list(dfas.values()))
    stops = []
    for index, dfa in enumerate(result.hypotheses):
        if _key(dfa) not in number:
            continue
        note = "This is the result."
        if index < len(result.hypotheses) - 1:
            verb = "accepts" if result.refutations[index].accepted else "rejects"
            word = show_word(result.counterexamples[index], own.symbols)
            note = f"Unlike this hypothesis, the network {verb} {word}."
        size = f"Hypothesis {index}: {dfa.num_states} state{'s' * (dfa.num_states != 1)}"
        stops.append({"point": index, "language": number[_key(dfa)], "size": size, "note": note})
    stops[-1]["chosen"] = True
    words = [*(fault.word for fault in result.faults), *result.counterexamples[:shown]]
    data = {"symbols": own.symbols, "brackets": brackets(own.symbols), "languages": languages}
    return pictures, data | {"stops": stops, "disagreements": words}


def _languages(dfas: Sequence[DFA]) -> tuple[list[str], list[dict[str, Any]], dict[Key, int]]:
    """Pictures and tables of the first DFA and of those others that fit, and where each is."""
    own, *others = dfas
    pictures = [to_svg(own, max_tooltip=MAX_TOOLTIP_CHARS)]
    table = _table(own)
    traceable = _cells(table) <= MAX_TRACED_CELLS
    languages: list[dict[str, Any]] = [{"table": table if traceable else None, "regex": None}]
    number, spare_bytes, spare_cells = {_key(own): 0}, MAX_OTHER_BYTES, MAX_TRACED_CELLS
    for dfa in _spread(others):
        picture, table = to_svg(dfa, MAX_OTHER_STATES, MAX_TOOLTIP_CHARS), _table(dfa)
        if len(picture) <= spare_bytes and _cells(table) <= spare_cells:
            spare_bytes, spare_cells = spare_bytes - len(picture), spare_cells - _cells(table)
            number[_key(dfa)] = len(pictures)
            pictures.append(picture)
            languages.append({"table": table, "regex": _regex(dfa)})
    return pictures, languages, number


def _with_result(result: Result) -> tuple[list[FrontierPoint], FrontierPoint]:
    """The result is not on the frontier if its final checks have changed it."""
    size = result.pdfa.num_states
    points = [point for point in result.frontier if point.dfa.symbols == result.dfa.symbols]
    for point in points:
        if point.num_states == size and _key(point.dfa) == _key(result.dfa):
            return points, point
    chosen = FrontierPoint(num_states=size, kl=result.fit.kl, dfa=result.dfa, pdfa=result.pdfa)
    return sorted([*points, chosen], key=lambda point: point.num_states), chosen


def _key(dfa: DFA) -> Key:
    """Minimal DFAs of one language have one table."""
    return dfa.delta.tobytes(), dfa.accepting.tobytes()


def _spread(dfas: Sequence[DFA]) -> Sequence[DFA]:
    """The first few, where a state more changes most, and an even spread of the rest."""
    if len(dfas) <= MAX_LANGUAGES:
        return dfas
    first = MAX_LANGUAGES // 2
    rest = np.linspace(first, len(dfas) - 1, MAX_LANGUAGES - first).round().astype(int)
    return [*dfas[:first], *(dfas[index] for index in rest)]


def _table(dfa: DFA) -> dict[str, Any]:
    """Symbols that act alike share a column, and -1 is a forbidden step."""
    delta = np.where(dfa.live[dfa.delta], dfa.delta, -1)
    number: dict[bytes, int] = {}
    columns = [number.setdefault(column.tobytes(), len(number)) for column in delta.T]
    firsts = np.unique(np.array(columns, int), return_index=True)[1]
    rows = delta[:, firsts].tolist()
    return {"columns": columns, "rows": rows, "accepting": dfa.accepting.astype(int).tolist()}


def _cells(table: dict[str, Any]) -> int:
    return len(table["columns"]) + sum(map(len, table["rows"]))


def _regex(dfa: DFA) -> str | None:
    pattern = to_regex(dfa, 200).pattern if dfa.num_states <= MAX_REGEX_STATES else None
    return pattern and printable(pattern)


def _size(point: FrontierPoint) -> str:
    states, rule = point.num_states, point.dfa.num_states
    fewer = f" ({rule} without probabilities)" if rule != states else ""
    return f"{states} state{'s' * int(states != 1)}{fewer}, KL {point.kl:.3g}"


def _comparison(dfa: DFA, own: DFA) -> str:
    if dfa is own:
        return "The same language as the result."
    try:
        found = differences(dfa, own, 1)
    except StateLimitError:
        return "Not the result's language."
    sides = (("accepts", found.only_first), ("rejects", found.only_second))
    parts = [f"{verb} {show_word(words[0], own.symbols)}" for verb, words in sides if words]
    return f"Unlike the result, it {' and '.join(parts)}." if parts else "The same language."
