"""What a run on a file leaves in its folder for `lamfa check`."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from lamfa_jax.automata.table import Word
from lamfa_jax.automata.text import read_text
from lamfa_jax.data.reading import Reading
from lamfa_jax.results import records, storage

FIELD = "data"  # Of result.json.
HELD_OUT_FILE = "held_out.jsonl"


def held_out_lines(words: Iterable[Word]) -> str:
    """The content of `HELD_OUT_FILE`: a list of symbols on each line."""
    return "".join(json.dumps(word, ensure_ascii=False) + "\n" for word in words)


def saved_data(automaton: str) -> tuple[Reading, Path] | None:
    """How the run behind a readable automaton read its file, and where its held-out lines are."""
    path = Path(os.path.expanduser(automaton))
    file = path / storage.RESULT if path.is_dir() else path
    text = read_text(file) if file.is_file() else ""
    document = json.loads(text) if text.lstrip().startswith("{") else {}
    data = document.get(FIELD)
    if not isinstance(data, dict):
        return None
    try:
        reading = records.decode(Reading, data.get("reading"), f"{FIELD}.reading")
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from error
    return reading, file.with_name(HELD_OUT_FILE)
