"""JSON Lines: on each line a string, a list of symbols, or an object that holds one."""

import itertools
import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from lamfa_jax.automata.table import Word
from lamfa_jax.data.columns import with_columns
from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reading import Cell, Reading

_ONE_A_LINE = "JSON Lines has one value a line, and `jq -c '.[]'` makes that of an array"


def looks_like_json(lines: Iterable[tuple[int, str]]) -> bool:
    """Whether these non-blank lines begin as JSON Lines do, and not as a language of brackets."""
    for _, text in lines:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return False
        if not isinstance(value, dict | list):
            return False
        if text.strip("[]{}, \t"):
            return True
    return False


def read_jsonl(
    lines: Iterable[tuple[int, str]], reading: Reading
) -> tuple[Reading, Iterator[Cell]]:
    """The reading with the first object's keys filled in, and a cell for each non-blank line."""
    values = ((line, _parse(text, line)) for line, text in lines)
    first = next(values, None)
    if first is None:
        return reading, iter(())
    line, value = first
    if isinstance(value, dict):
        reading = with_columns(reading, list(value), line)
    elif not (isinstance(value, list) and any(isinstance(x, dict | list) for x in value)):
        for name in (reading.column, reading.group_by, reading.label_column):
            if name:
                raise LineError(line, f"this is not a JSON object, so it has no key {name!r}")
    return reading, (_cell(*item, reading) for item in itertools.chain([first], values))


def _parse(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at column {error.colno}"
    except (ValueError, RecursionError):
        cause = "too deeply nested, or a number of thousands of digits"
    raise LineError(line, f"this is not valid JSON ({cause}); {_ONE_A_LINE}")


def _cell(line: int, value: Any, reading: Reading) -> Cell:
    if isinstance(value, list) and any(isinstance(x, dict | list) for x in value):
        raise LineError(line, f"this list holds records, not symbols; {_ONE_A_LINE}")
    if not reading.column:
        return Cell(line, _sequence(value, line))
    for name in (reading.column, reading.group_by):
        if name and not (isinstance(value, dict) and name in value):
            raise LineError(line, f"this is not an object with the key {name!r}")
    label = value.get(reading.label_column)
    return Cell(
        line,
        _sequence(value[reading.column], line),
        ("" if label is None else str(label)) if reading.label_column else None,
        _symbol(value[reading.group_by], line) if reading.group_by else None,
    )


def _sequence(value: Any, line: int) -> str | Word:
    if isinstance(value, str):
        return value and _symbol(value, line)
    if isinstance(value, list):
        return tuple([_symbol(item, line) for item in value])
    return (_symbol(value, line),)


def _symbol(value: Any, line: int) -> str:
    if type(value) is str and value:
        if value.isascii():
            return value
        if not any("\ud800" <= char <= "\udfff" for char in value):
            return unicodedata.normalize("NFC", value)  # An escape can hide a separate accent.
    elif type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    raise LineError(line, f"expected text or a whole number, not {json.dumps(value):.60}")
