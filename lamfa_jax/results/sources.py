"""Opens a saved result, or an automaton from a result, an export or another tool."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from lamfa_jax.automata import aalpy_dot, att, json_format
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import RegexResult
from lamfa_jax.automata.text import read_text
from lamfa_jax.results import atomic, records, storage
from lamfa_jax.results.answers import AnswersResult
from lamfa_jax.results.audit import Audit
from lamfa_jax.results.data_result import METHOD, DataResult
from lamfa_jax.results.result import LStarResult, Result


@dataclasses.dataclass(frozen=True)
class Loaded:
    """An automaton that was read from a file."""

    dfa: DFA  # Minimal.
    pdfa: PDFA | None = None  # Of a language model's result, or a probabilistic JSON export.
    file: Path | None = None  # The result.json that it came from, if any.
    data: Any = None  # That file's key `data`, which a run on a user's file leaves.
    regex: RegexResult | None = None  # That file's regex, which may take more than the DFA does.


def load_result(folder: storage.Folder) -> Result | LStarResult | Audit:
    """Reads what a result's `save` wrote, given the folder or its result.json.

    The result remembers the folder's other files and keys, and saves them again. Raises
    ValueError, naming the file and the cause, if it is missing, damaged, not a result, or
    from a newer release.
    """
    with storage.reading(folder, storage.RESULT) as (data, origin):
        kind: Any = Audit if data["format"] == Audit.FORMAT else Result
        if isinstance(settings := data.get("settings"), dict) and settings.get("method") == METHOD:
            kind = DataResult
        kind = AnswersResult if "answers" in data else kind
        is_lstar = data["format"] == LStarResult.FORMAT
        result = _lstar_result(data) if is_lstar else records.decode(kind, data, "")
    result.remember(origin)
    return result


def _lstar_result(data: dict[str, Any]) -> LStarResult:
    result = records.decode(LStarResult, data, "")
    count = len(result.counterexamples)
    if count != len(result.refutations) or len(result.hypotheses) - count not in (0, 1):
        raise ValueError("counterexamples, refutations and hypotheses do not pair up")
    if result.simplest not in (None, *range(len(result.hypotheses))):
        raise ValueError(f"simplest must be the index of a hypothesis, not {result.simplest}")
    if "regex" not in data:
        raise ValueError("regex is missing")
    vars(result)["_regex"] = _saved_regex(data)  # Even if this release finds another.
    return result


def _saved_regex(data: dict[str, Any]) -> RegexResult:
    names = ("regex", "regex_reason")
    return RegexResult(*(records.decode(str | None, data.get(name), name) for name in names))


def load_automaton(path: str | os.PathLike[str]) -> Loaded:
    """Reads a result's folder or result.json, an automaton's JSON, AT&T text or AALpy's DOT.

    The content tells the format. Raises ValueError, naming the file and the cause.
    """
    if not os.fspath(path):
        raise ValueError("the automaton's path is empty")
    file = Path(os.path.expanduser(path))
    try:
        file = file / storage.RESULT if file.is_dir() else file
        content: str | bytes
        if file.name == storage.RESULT:  # What `save` wrote opens, however large.
            with atomic.opened(file.parent):
                content = file.read_bytes()
        elif aalpy_dot.looks_like_dot(content := read_text(file)):
            return Loaded(aalpy_dot.parse_aalpy_dot(content).minimize())
        elif not content.lstrip().startswith("{"):
            return Loaded(_parse_att(content).minimize())
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from error
    except ValueError as error:
        raise type(error)(f"{file}: {error}") from error
    return _parse_json(file, content)


def _parse_att(text: str) -> DFA:
    if not text.strip():
        raise ValueError("the file is empty")
    if not text.lstrip()[0].isdigit():
        raise ValueError(
            "expected a result's folder, an automaton's JSON, AT&T text or AALpy's DOT, "
            f"but the file starts with {text.lstrip()[:30]!r}"
        )
    return att.parse_att(text)


def _parse_json(file: Path, content: str | bytes) -> Loaded:
    formats = (Result.FORMAT, LStarResult.FORMAT, storage.AUTOMATON_FORMAT)
    data = storage.parse_document(file, content, formats)
    with storage.damage_in(file):
        if data["format"] != storage.AUTOMATON_FORMAT:
            dfa = records.decode(DFA, data.get("dfa"), "dfa").minimize()
            weighted = data["format"] == Result.FORMAT
            pdfa = records.decode(PDFA, data.get("pdfa"), "pdfa") if weighted else None
            return Loaded(dfa, pdfa, file, data.get("data"), _saved_regex(data))
        automaton = json_format.from_json(data)
    if isinstance(automaton, PDFA):
        return Loaded(automaton.to_dfa(), automaton)
    return Loaded(automaton.minimize())
