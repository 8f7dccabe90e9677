"""CSV files with a header."""

import collections
import csv
import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from lamfa_jax.data.columns import matching, with_columns
from lamfa_jax.data.lines import LineError, Peekable
from lamfa_jax.data.reading import Cell, Reading, unnamed

_DELIMITERS = (",", "tab", ";", "|")
_HEADER_LINES = 20  # A title and the details of an export may stand above the header.

Lines = Peekable[tuple[int, str]]


def find_header(lines: Lines, reading: Reading) -> tuple[int, str] | None:
    """The line and the delimiter of the first row that holds the columns that are named."""
    wanted = [name for name in (reading.column, reading.group_by) if name]
    for line, text in itertools.islice(lines.peek(), _HEADER_LINES):
        cells = {
            name: _cells(text, name)
            for name in ([reading.delimiter] if reading.delimiter else _DELIMITERS)
        }
        for name in sorted(cells, key=lambda name: -len(cells[name])):
            is_header = any(cells[name]) and not text.lower().startswith("sep=")
            if is_header and all(matching(cells[name], column) for column in wanted):
                return line, name
    return None


def read_csv(
    lines: Lines, reading: Reading, skipped: collections.Counter[str]
) -> tuple[Reading, Iterator[Cell]]:
    """The reading with its columns and delimiter filled in, and the rows under the header."""
    unnamed_columns = dataclasses.replace(reading, column=None, group_by=None)
    header = find_header(lines, reading) or find_header(lines, unnamed_columns)
    if header is None:
        if any(text.strip() for _, text in lines):
            raise LineError(1, f"no CSV header in the first {_HEADER_LINES} lines")
        return reading, iter(())
    first, delimiter = header
    rest = iter(lines)
    for _, text in itertools.islice(rest, first - 1):
        skipped["above the header" if text.strip() else "blank"] += 1
    rows = _rows(rest, first, unnamed(delimiter), reading.keep_spaces, skipped)
    names = [name.strip() for name in next(rows)[1]]
    while not names[-1]:
        names.pop()
    reading = with_columns(dataclasses.replace(reading, delimiter=delimiter), names, first)
    return reading, _select(rows, names, reading, skipped)


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([text], delimiter=unnamed(delimiter), skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def _rows(
    lines: Iterator[tuple[int, str]],
    first: int,
    delimiter: str,
    keep_spaces: bool,
    skipped: collections.Counter[str],
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    latest = ""

    def texts() -> Iterator[str]:
        nonlocal latest
        for _, latest in lines:
            yield (latest if keep_spaces else _without_last_spaces(latest)) + "\n"

    rows = csv.reader(texts(), delimiter=delimiter, skipinitialspace=not keep_spaces, strict=True)
    line = first
    try:
        for row in rows:
            # Two quotes alone are how a file of one column spells the empty string.
            if "".join(row).strip() or latest.strip() == '""':
                yield line, row if keep_spaces else [cell.strip() for cell in row]
            else:
                skipped["blank"] += 1
            line = first + rows.line_num
    except csv.Error as error:
        raise LineError(line, f"this row is not valid CSV ({error}); look at its quotes") from None


def _without_last_spaces(text: str) -> str:
    """Strict CSV allows nothing after a closing quote."""
    bare = text.rstrip(" ")
    return bare if bare.endswith('"') else text


def _select(
    rows: Iterable[tuple[int, list[str]]],
    names: list[str],
    reading: Reading,
    skipped: collections.Counter[str],
) -> Iterator[Cell]:
    column = names.index(reading.column or "")
    label, group = (
        names.index(name) if name else None for name in (reading.label_column, reading.group_by)
    )
    width = len(names)
    for line, row in rows:
        if len(row) < width or any(row[width:]):
            cause = f"the header has {width} cells, but this row has {len(row)}: {row!r:.60}"
            advice = f"; a cell that holds a {reading.delimiter!r} needs quotes"
            raise LineError(line, cause + advice * (len(row) > width))
        if width > 1 and row[:width] == names:
            skipped["repeating the header"] += 1
            continue
        yield Cell(
            line,
            row[column],
            None if label is None else row[label],
            None if group is None else row[group],
        )
