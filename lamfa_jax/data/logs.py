"""Event logs, with one event a row: which rows form a sequence, and in what order."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from lamfa_jax.automata.table import Word
from lamfa_jax.data import times
from lamfa_jax.data.reading import LABEL, Batch, LineError, Reading
from lamfa_jax.data.source import SAMPLE

MAX_EVENTS = 20_000_000  # That are held at once.
_ADVICE = "mend it, or keep the file's order with --order_by=none"


class Log:
    """The events of some batches, of which the `first` shows the columns that hold times."""

    def __init__(self, first: Batch, batches: Iterator[Batch], reading: Reading) -> None:
        self._reading, self._frames = reading, map(self._frame, batches)
        self.times = [reading.order_by] if reading.order_by not in (None, "", "none") else []
        if reading.order_by is None:
            others = (n for n in first[1] if n not in (reading.column, reading.group_by))
            self.times = [n for n in others if times.holds_times(n, _texts(first[1][n][:SAMPLE]))]

    def steps(self) -> Iterator[tuple[int, str, str]]:
        """Each event's line, name and group. Without times, no more than a batch is held."""
        for frame in [self._in_order()] if self.times else self._frames:
            yield from frame.select("line", "event", "group").iter_rows()

    def sequences(self, split: Callable[[int, str], Word]) -> Iterator[tuple[int, Word, Any]]:
        """The first line, the symbols and the distinct labels of each group."""
        log = self._in_order()
        firsts, codes = _numbered(log["event"])
        parts = map(split, log["line"].gather(firsts), log["event"].gather(firsts))
        steps = np.fromiter(parts, object)[codes].tolist()
        labels = log["label"].to_list() if (log["label"] != "").any() else []
        starts = log["starts"].arg_true()
        bounds = itertools.pairwise([*starts, len(log)])
        for line, (start, end) in zip(log["line"].gather(starts), bounds, strict=True):
            word = tuple(itertools.chain.from_iterable(steps[start:end]))
            yield line, word, tuple(dict.fromkeys(labels[start:end]))

    def _frame(self, batch: Batch) -> pl.DataFrame:
        (lines, columns), reading = batch, self._reading
        label = LABEL if reading.label_column is None else reading.label_column or None
        names = {"event": reading.column, "group": reading.group_by, "label": label}
        names |= {f"time {name}": name for name in self.times}
        cells = {key: _texts(columns[n]) if n and n in columns else "" for key, n in names.items()}
        frame = pl.DataFrame({"line": lines, **cells})
        for key in ("group", "event"):
            for line in frame["line"].filter(frame[key] == ""):
                raise LineError(line, f"{names[key]!r} is empty, but each event of a log needs one")
        return frame.with_columns(pl.col("group").str.normalize("NFC"))

    def _in_order(self) -> pl.DataFrame:
        """All events, by group and then stably by time. Groups are in the order of their first."""
        log = next(self._frames)
        for frame in self._frames:
            if len(log.vstack(frame, in_place=True)) > MAX_EVENTS:
                cause = f"the log passes the limit of {MAX_EVENTS:,} events; take a sample of it"
                raise LineError(log["line"][MAX_EVENTS], cause)
        keys = self._time_keys(log := log.rechunk())
        order = np.lexsort([key for _, key in reversed(keys)] or [log["line"].to_numpy()])
        codes = _numbered(log["group"].gather(order))[1]
        order = order[by_group := np.argsort(codes, kind="stable")]
        inside = np.diff(codes[by_group]) == 0
        for name, key in keys:
            gaps = np.diff(key[order]) * inside
            cause = f"{keys[0][0]!r} and {name!r} give two orders; name one with --order_by"
            if name == keys[0][0]:
                cause = f"{name!r} gives two orders; say --day_first or --noday_first"
            for row in order[1:][gaps < 0]:
                raise LineError(log["line"][int(row)], cause)
            for row in order[1:][gaps > times.longest_gap(key)]:
                cause = f"{name!r} leaves out the day or the year, which may change in this group"
                raise LineError(log["line"][int(row)], f"{cause}; {_ADVICE}")
        return log[order, :4].with_columns(starts=np.append(True, ~inside))

    def _time_keys(self, log: pl.DataFrame) -> list[tuple[str, np.ndarray]]:
        """Each reading of each column that has a time in every row. All must give one order."""
        cells, day_first = (
            {name: log[f"time {name}"] for name in self.times},
            self._reading.day_first,
        )
        found = [(name, key) for name in cells for key in times.readings(cells[name], day_first)]
        keys = [(name, key.to_numpy()) for name, key in found if not key.has_nulls()]
        if found and not keys:
            name, row = found[0][0], found[0][1].is_null().arg_true()[0]
            cause = f"{cells[name][row][:60]!r} in {name!r} is no time; {_ADVICE}"
            raise LineError(log["line"][row], cause)
        clocks = {name: key for name, key in keys if re.match(r"\d\d?:", cells[name][0])}
        dated = [(name, key) for name, key in keys if name not in clocks]
        if clocks and dated and not any((key % times.DAY).any() for _, key in dated):
            return [(name, day + clock) for name, day in dated for clock in clocks.values()]
        return dated or keys


def _numbered(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The rows in which a value is new, and for each row the number of its value among those."""
    firsts = cells.arg_unique()
    return firsts, cells.cast(pl.Enum(cells.gather(firsts))).to_physical().to_numpy()


def _texts(cells: Any) -> pl.Series:
    """A column as text, with a missing cell as an empty one."""
    if isinstance(cells, pl.Series) and not cells.dtype.is_nested():
        cells = cells.to_physical() if cells.dtype == pl.Duration else cells
        return cells.cast(pl.String).fill_null("")
    return pl.Series(["" if cell is None else str(cell) for cell in cells], dtype=pl.String)
