"""Opens a file of sequences in any format, streams what it holds, and says how it was read."""

import contextlib
import dataclasses
import gzip
import io
import itertools
import os
import sys
import zlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_choice
from lamfa_jax.data import symbols
from lamfa_jax.data.columns import with_columns
from lamfa_jax.data.formats import FORMATS, find_format
from lamfa_jax.data.formats.tables import filled_rows
from lamfa_jax.data.reading import LABEL, SEQUENCE, LineError, Reading
from lamfa_jax.data.source import SAMPLE, Source

STANDARD_INPUT = "-"

Row = tuple[int, Word, tuple[str, ...]]  # A sequence's first line, its symbols, and its labels.


@contextlib.contextmanager
def open_reader(
    path: str | os.PathLike[str],
    reading: Reading,
    *,
    alphabet: Collection[str] = (),
    earlier: Reading | None = None,
    labelled: bool = False,
) -> Iterator["Reader"]:
    """Opens a file, or standard input for "-". A fault of a line becomes a ValueError with both.

    What `reading` leaves open is taken from an `earlier` reading of such a file where that
    fits, and is otherwise worked out, with the help of the `alphabet` if it is known.
    If the file must be `labelled`, plain lines are read as `sequence:label`.
    """
    check_choice("format", reading.format or "lines", FORMATS)
    earlier = earlier or Reading()
    reading = dataclasses.replace(reading, keep_spaces=reading.keep_spaces or earlier.keep_spaces)
    with open_source(path, reading, earlier, alphabet) as source:
        yield Reader(source, labelled)


@contextlib.contextmanager
def open_source(
    path: str | os.PathLike[str], reading: Reading, earlier: Reading, alphabet: Collection[str]
) -> Iterator[Source]:
    """As `open_reader`, for a file that need not hold sequences."""
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        try:
            if name == STANDARD_INPUT:
                name, stream = "standard input", sys.stdin.buffer
            else:
                stream = stack.enter_context(open(os.path.expanduser(name), "rb"))
        except OSError as error:
            raise ValueError(f"cannot read {name!r}: {error.strerror}") from error
        try:
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            yield Source(name, stream, reading, earlier, alphabet)
        except LineError as error:
            raise ValueError(f"{name}, {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{name} is a damaged gzip file: {error}") from None


class Reader:
    """One file, which can be gone through once: by `sequences`, or by `steps`."""

    def __init__(self, source: Source, labelled: bool) -> None:
        self.name, self._notes, self._log = source.name, source.notes, None
        kind, earlier = find_format(source, labelled), source.earlier
        table = FORMATS[kind].read(source)
        self.reading = dataclasses.replace(  # With everything that was worked out filled in.
            source.reading, format=kind, delimiter=table.delimiter, encoding=source.encoding
        )
        # A model that learnt from characters in NFC must see them so, whatever else it knows.
        self._known = frozenset(source.alphabet if earlier.separator != "none" else ())
        first = next((batch for batch in table.batches if len(batch[0])), None)
        self._batches = itertools.chain([first] if first else [], table.batches)
        if not first:
            return
        self.reading = reading = with_columns(self.reading, earlier, table)
        if kind == "parquet" and reading.column and not reading.group_by:
            first = filled_rows(source, first, reading.column)
            self._batches = itertools.chain([first])
        separator = earlier.separator if bool(earlier.group_by) == bool(reading.group_by) else None
        if reading.group_by:
            from lamfa_jax.data.logs import Log  # Here, as it imports Polars.

            self._log = Log(first, self._batches, reading)
            # Kept, so that `check` counts a later file's rows in the same way.
            self.reading = reading = dataclasses.replace(
                reading, lifecycle_column=self._log.lifecycle
            )
        elif reading.separator is None:
            cells = zip(first[0], first[1][reading.column or SEQUENCE][:SAMPLE], strict=False)
            texts = {line: cell for line, cell in cells if isinstance(cell, str) and cell.strip()}
            separator = symbols.find_separator(texts, source.alphabet, separator) if texts else None
        if reading.separator is None:
            self.reading = dataclasses.replace(reading, separator=separator)

    def sequences(self) -> Iterator[Row]:
        """Each whole sequence. A log is read to its end first, since any group may still go on."""
        if self._log:
            return self._log.sequences(self._split)
        return itertools.chain.from_iterable(itertools.starmap(self._rows, self._batches))

    def _rows(self, lines: Any, columns: Mapping[str, Any]) -> Iterator[Row]:
        column, label = self.reading.column or SEQUENCE, self.reading.label_column
        label = LABEL if label is None and column != LABEL else label
        cells = columns[column] if isinstance(columns[column], list) else columns[column].to_list()
        marks = columns[label] if label and label in columns else itertools.repeat(None)
        labels = (() if mark is None else (str(mark),) for mark in marks)
        return zip(lines, map(self._split, lines, cells), labels, strict=False)

    def steps(self) -> Iterator[tuple[int, Word, str | None]]:
        """Each row's line, symbols and group, in the order in which they happened."""
        if self._log:
            return ((n, self._split(n, event), group) for n, event, group in self._log.steps())
        return ((line, word, None) for line, word, _ in self.sequences())

    def _split(self, line: int, cell: Any) -> Word:
        reading = self.reading
        if cell is None and reading.column:
            raise LineError(line, f"there is no value for the key {reading.column!r}")
        try:
            separator = reading.separator if reading.group_by else reading.separator or "none"
            return symbols.split(cell, separator, self._known)
        except (ValueError, SyntaxError) as error:
            raise LineError(line, str(error)) from None

    def describe(self) -> str:
        """How the file is read, and what has been skipped so far."""
        reading = self.reading
        parts = [FORMATS[reading.format or ""].title]
        if reading.delimiter not in (None, ","):
            parts[0] += f" with {reading.delimiter!r} between cells"
        if reading.column:
            parts.append(f"column {reading.column!r}")
        if self._log:
            order = " and ".join(map(repr, self._log.times)) or "the file"
            parts.append(f"events grouped by {reading.group_by!r} in the order of {order}")
            if self._log.lifecycle:
                parts.append(f"each activity once by {self._log.lifecycle!r}")
        if (name := reading.separator) is not None:
            ways = {"none": "a symbol a character", "list": "lists of symbols"}
            parts.append(ways.get(name or "none", f"tokens split at {name!r}"))
        notes = [f"{n:,} line{'s' * (n > 1)} {why}" for why, n in (+self._notes).items()]
        return "; ".join([", ".join([*parts, reading.encoding or ""]), *notes])
