"""JSON Lines, and one JSON array. Each value is a string, a list of symbols, or an object."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from lamfa_jax.data.reading import LABEL, SEQUENCE, Batch, LineError, Table, folded
from lamfa_jax.data.source import MAX_ARRAY, Source

_ARRAY_START = re.compile(r'\s*\[(\s*[\[{][\s\[\],]*["\'\d]|\s*\n\s*")')


def is_array(source: Source) -> bool:
    """An array of arrays or objects, one that spans lines, or the only one in a `.json` file."""
    text = "\n".join(text for _, text in source.head())
    alone = source.ending == ".json" and "]\n" not in text and text.lstrip().startswith("[")
    return alone or ("[" not in source.alphabet and bool(_ARRAY_START.match(text)))


def is_lines(source: Source) -> bool:
    """Whether the file begins with a list or an object, and not as a language of brackets."""
    first = next((text for _, text in source.head() if text.strip("[]{}, \t")), "")
    with contextlib.suppress(LineError):
        return isinstance(_parse(1, first), dict | list) and first[0] not in source.alphabet
    return False


def read_array(source: Source) -> Table:
    """An element's number, from 1, stands for its line."""
    text = ""
    for line, block in source.blocks():
        if len(text := text + block) > MAX_ARRAY:
            raise LineError(line, f"an array may have {MAX_ARRAY:,} characters; use JSON Lines")
    if not isinstance(values := _parse(1, text), list):
        raise LineError(1, "this is no array of sequences; if it is one, give --format=jsonl")
    return _table([dict(enumerate(values, 1))])


def read_lines(source: Source) -> Table:
    return _table({n: _parse(n, text) for n, text in part.items()} for part in source.lines())


def _parse(line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"this is not valid JSON ({getattr(error, 'msg', error)})"
        line += getattr(error, "lineno", 1) - 1
        raise LineError(line, f"{cause}; expected one value a line, or an array") from None


def _table(parts: Iterable[dict[int, Any]]) -> Table:
    """The columns are the keys of the first objects in any case, and `label`, which may be late."""
    parts = filter(None, parts)
    first = next(parts, {})
    keys = dict.fromkeys(
        key for value in first.values() if isinstance(value, dict) for key in value
    )
    names = dict(reversed([(folded(key), key) for key in keys]))

    def batch(part: dict[int, Any]) -> Batch:
        if not names:
            return list(part), {SEQUENCE: list(part.values())}
        objects = (value if isinstance(value, dict) else {} for value in part.values())
        rows = [{folded(key): cell for key, cell in value.items()} for value in objects]
        wanted = ({LABEL: LABEL} | names).items()
        return list(part), {name: [row.get(key) for row in rows] for key, name in wanted}

    return Table(
        map(batch, itertools.chain([first], parts)), sorted(names.values()), min([*first, 1])
    )
