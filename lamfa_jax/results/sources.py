"""Opens an automaton wherever it comes from: a saved result, an export, or another tool."""

import dataclasses
import os
from pathlib import Path

from lamfa_jax.automata import aalpy_dot, att, json_format
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.text import read_text
from lamfa_jax.results import atomic, records, storage


@dataclasses.dataclass(frozen=True)
class Loaded:
    """An automaton that was read from a file."""

    dfa: DFA  # Minimal.
    pdfa: PDFA | None = None  # Of a language model's result, or a probabilistic JSON export.


def load_automaton(path: str | os.PathLike[str]) -> Loaded:
    """Reads a result's folder or result.json, an automaton's JSON, AT&T text or AALpy's DOT.

    The content tells the format. Raises ValueError, naming the file and the cause.
    """
    if not os.fspath(path):
        raise ValueError("the automaton's path is empty")
    file = Path(os.path.expanduser(path))
    try:
        if file.is_dir():
            with atomic.opened(file):
                file /= storage.RESULT
                text = read_text(file)
        else:
            text = read_text(file)
        if aalpy_dot.looks_like_dot(text):
            return Loaded(aalpy_dot.parse_aalpy_dot(text).minimize())
        if not text.lstrip().startswith("{"):
            return Loaded(_parse_att(text).minimize())
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from error
    except ValueError as error:
        raise type(error)(f"{file}: {error}") from error
    return _parse_json(file, text)


def _parse_att(text: str) -> DFA:
    if not text.strip():
        raise ValueError("the file is empty")
    if not text.lstrip()[0].isdigit():
        raise ValueError(
            "expected a result's folder, an automaton's JSON, AT&T text or AALpy's DOT, "
            f"but the file starts with {text.lstrip()[:30]!r}"
        )
    return att.parse_att(text)


def _parse_json(file: Path, text: str) -> Loaded:
    data = storage.parse_document(file, text, (*storage.RESULT_FORMATS, storage.AUTOMATON_FORMAT))
    storage.check_version(file, data)
    try:
        if data["format"] in storage.RESULT_FORMATS:
            dfa = records.decode(DFA, data.get("dfa"), "dfa")
            if data["format"] == storage.LSTAR_FORMAT:
                return Loaded(dfa.minimize())
            return Loaded(dfa.minimize(), records.decode(PDFA, data.get("pdfa"), "pdfa"))
        automaton = json_format.from_json(data)
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from error
    if isinstance(automaton, PDFA):
        return Loaded(automaton.to_dfa(), automaton)
    return Loaded(automaton.minimize())
