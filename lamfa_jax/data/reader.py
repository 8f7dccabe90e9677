"""Opens a file of sequences in any format, streams its records, and says how it read them."""

import collections
import contextlib
import dataclasses
import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import cast

from lamfa_jax.data import separators
from lamfa_jax.data.counted import counted_format, read_counted
from lamfa_jax.data.csv_rows import find_header, read_csv
from lamfa_jax.data.json_rows import looks_like_json, read_jsonl
from lamfa_jax.data.lines import LineError, Peekable, decode_lines
from lamfa_jax.data.reading import WITH_COLUMNS, Cell, Reading, Record, unnamed

STANDARD_INPUT = "-"
NEEDS_LABELS = (
    "an acceptor trains on `sequence:label` lines, on an Abbadingo file, "
    "or on CSV or JSON Lines with a --label_column"
)

_ENDINGS = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_TITLES = {
    "lines": "one sequence a line",
    "jsonl": "JSON Lines",
    "csv": "CSV",
    "pautomac": "PAutomaC",
    "abbadingo": "Abbadingo",
}
_APPLIES_TO = {
    "separator": ("lines", *WITH_COLUMNS),
    "column": WITH_COLUMNS,
    "group_by": WITH_COLUMNS,
    "label_column": WITH_COLUMNS,
    "delimiter": ("csv",),
}


@contextlib.contextmanager
def open_reader(
    path: str | os.PathLike[str],
    reading: Reading,
    *,
    alphabet: Collection[str] | None = None,
    earlier: Reading | None = None,
    labelled: bool = False,
) -> Iterator["Reader"]:
    """Opens a file, or standard input for "-". A fault of a line becomes a ValueError with both.

    What `reading` leaves open is taken from an `earlier` reading of such a file where that
    fits, and is otherwise worked out, with the help of the `alphabet` if it is known.
    If the file must be `labelled`, plain lines are read as `sequence:label`.
    """
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        if name == STANDARD_INPUT:
            name, stream = "standard input", cast(io.BufferedIOBase, sys.stdin.buffer)
        else:
            try:
                stream = stack.enter_context(open(os.path.expanduser(name), "rb"))
            except OSError as error:
                raise ValueError(f"cannot read {name!r}: {error.strerror}") from error
        try:
            yield Reader(name, stream, reading, alphabet, earlier or Reading(), labelled)
        except LineError as error:
            raise ValueError(f"{name}, {error}") from None


class Reader:
    """The records of one file, which can be gone through once."""

    def __init__(
        self,
        name: str,
        stream: io.BufferedIOBase,
        reading: Reading,
        alphabet: Collection[str] | None,
        earlier: Reading,
        labelled: bool = False,
    ) -> None:
        self.name = name
        self._labelled = labelled
        self._skipped: collections.Counter[str] = collections.Counter()
        self._trimmed = 0
        encoding, lines = decode_lines(stream, reading.encoding)
        self._lines = Peekable(lines)
        kind = reading.format or self._detect_format(reading, earlier)
        for field, kinds in _APPLIES_TO.items():
            if getattr(reading, field) and kind not in kinds:
                raise ValueError(
                    f"--{field} does not apply to {name}, which is read as {_TITLES[kind]}; "
                    "leave it out, or give another --format"
                )
        reading = dataclasses.replace(reading, format=kind, encoding=encoding)
        reading, cells = self._open_cells(_inheriting(reading, earlier))
        self._cells = Peekable(cells)
        if reading.separator is None and not reading.group_by:
            separator = self._detect_separator(alphabet, earlier)
            reading = dataclasses.replace(reading, separator=separator)
        self.reading = reading  # With everything that was worked out filled in.

    def __iter__(self) -> Iterator[Record]:
        named = self.reading.separator
        separator = unnamed(named or "")
        whole = named is None and bool(self.reading.group_by)
        for line, value, label, group in self._cells:
            if group is not None and not (group and value):
                empty = self.reading.column if group else self.reading.group_by
                raise LineError(line, f"{empty!r} is empty, but each event of a log needs one")
            if isinstance(value, str):
                value = (value,) if whole else separators.split(value, separator, line)
            yield Record(line, value, label, group)

    def describe(self) -> str:
        """How the file is read, and what has been skipped so far."""
        reading = self.reading
        parts = [_TITLES[reading.format or ""]]
        if self._labelled and reading.format == "lines":
            parts[0] = "`sequence:label` on each line"
        if reading.delimiter not in (None, ","):
            parts[0] += f" with {reading.delimiter!r} between cells"
        if reading.column:
            parts.append(f"column {reading.column!r}")
        if reading.group_by:
            parts.append(f"events grouped by {reading.group_by!r} in the file's order")
        if reading.separator is not None:
            name = reading.separator
            parts.append(f"tokens split at {name!r}" if unnamed(name) else "a symbol a character")
        notes = [f"{n:,} line{'s' * (n > 1)} skipped as {why}" for why, n in self._skipped.items()]
        if self._trimmed and not unnamed(reading.separator or ""):
            notes.append(f"spaces dropped around {self._trimmed:,} (--keep_spaces keeps them)")
        return "; ".join([", ".join([*parts, reading.encoding or ""]), *notes])

    def _detect_format(self, reading: Reading, earlier: Reading) -> str:
        ending = os.path.splitext(self.name)[1].lower()
        if ending in _ENDINGS:
            return _ENDINGS[ending]
        as_before = earlier.format == "lines"
        has_columns = bool(reading.column or reading.group_by or reading.delimiter)
        if as_before and not has_columns:
            return "lines"
        if looks_like_json(_filled(self._lines.peek())):
            return "jsonl"
        if has_columns or (earlier.format == "csv" and find_header(self._lines, earlier)):
            return "csv"
        return counted_format(_filled(self._lines.peek())) or "lines"

    def _open_cells(self, reading: Reading) -> tuple[Reading, Iterator[Cell]]:
        if reading.format == "csv":
            return read_csv(self._lines, reading, self._skipped)
        if reading.format == "jsonl":
            return read_jsonl(self._without_blanks(), reading)
        if reading.format == "lines":
            return reading, self._plain_cells(reading.keep_spaces)
        return reading, read_counted(self._without_blanks(), reading.format or "")

    def _without_blanks(self) -> Iterator[tuple[int, str]]:
        for item in self._lines:
            if item[1].strip():
                yield item
            else:
                self._skipped["blank"] += 1

    def _plain_cells(self, keep_spaces: bool) -> Iterator[Cell]:
        for line, text in self._lines:
            kept = text if keep_spaces else text.strip()
            if self._labelled and text.strip():
                word, colon, label = text.rpartition(":")
                if not colon:
                    raise LineError(line, f"{text[:60]!r} has no label; {NEEDS_LABELS}")
                kept = word if keep_spaces else word.strip()
                self._trimmed += len(kept) < len(word)
                yield Cell(line, kept, label.strip())
            elif kept and not self._labelled:
                self._trimmed += len(kept) < len(text)
                yield Cell(line, kept)
            else:
                self._skipped["blank"] += 1

    def _detect_separator(self, alphabet: Collection[str] | None, earlier: Reading) -> str | None:
        first = next(self._cells.peek(), None)
        if first is None or not isinstance(first.value, str):
            return None
        if earlier.separator is not None and not earlier.group_by:
            return earlier.separator
        texts = ((c.line, c.value) for c in self._cells.peek() if isinstance(c.value, str))
        if alphabet is None:
            return separators.guess_separator(texts)
        return separators.match_separator(texts, alphabet)


def _filled(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    return (item for item in lines if item[1].strip())


def _inheriting(reading: Reading, earlier: Reading) -> Reading:
    """Takes over the columns of an earlier file in the same format, unless others are named."""
    reading = dataclasses.replace(reading, keep_spaces=reading.keep_spaces or earlier.keep_spaces)
    if reading.format != earlier.format:
        return reading
    fields = ("column", "group_by", "accept_label", *(["separator"] if earlier.group_by else []))
    open_fields = [field for field in fields if getattr(reading, field) is None]
    return dataclasses.replace(reading, **{field: getattr(earlier, field) for field in open_fields})
