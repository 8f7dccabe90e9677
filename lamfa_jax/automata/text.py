"""The text of an automaton's file, however an editor has saved it."""

import json
import os

MAX_FILE_BYTES = 100_000_000


def read_text(path: str | os.PathLike[str]) -> str:
    """A file in UTF-8, UTF-16 or UTF-32. A ValueError leaves out the path."""
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"an automaton's file may have at most {MAX_FILE_BYTES:,} bytes")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid text; save the file as UTF-8") from None
