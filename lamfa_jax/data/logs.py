"""Event logs, with one event a row: which rows form a sequence, and in what order."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from lamfa_jax.automata.table import Word
from lamfa_jax.data import times
from lamfa_jax.data.reading import LABEL, Batch, LineError, Reading
from lamfa_jax.data.source import SAMPLE

MAX_EVENTS = 20_000_000  # That are held at once.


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
        firsts = log[log["event"].arg_unique()]
        parts = np.fromiter(map(split, firsts["line"], firsts["event"]), object)
        steps = parts[log["event"].cast(pl.Enum(firsts["event"])).to_physical().to_numpy()].tolist()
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
        groups = log["group"].gather(order)
        codes = groups.cast(pl.Enum(groups.unique(maintain_order=True))).to_physical().to_numpy()
        order = order[by_group := np.argsort(codes, kind="stable")]
        inside = np.diff(codes[by_group]) == 0
        for name, key in keys:
            for row in order[1:][inside & (np.diff(key[order]) < 0)][:1].tolist():
                cause = f"{keys[0][0]!r} and {name!r} give two orders; name one with --order_by"
                if name == keys[0][0]:
                    cause = f"{name!r} gives two orders; say --day_first or --noday_first"
                raise LineError(log["line"][row], cause)
        return log[order, :4].with_columns(starts=np.append(True, ~inside))

    def _time_keys(self, log: pl.DataFrame) -> list[tuple[Any, np.ndarray]]:
        """Each reading of each column that has a time in every row. All must give one order."""
        cells = {name: log[f"time {name}"] for name in self.times}
        found = [
            (n, key) for n in cells for key in times.readings(cells[n], self._reading.day_first)
        ]
        keys = [(name, key.to_numpy()) for name, key in found if not key.has_nulls()]
        for name, key in found if not keys else ():
            row = key.is_null().arg_true()[0]
            cause = f"{cells[name][row][:60]!r} in {name!r} is no time"
            raise LineError(log["line"][row], f"{cause}; mend it, or give --order_by=none")
        clocks = [(name, key) for name, key in keys if times.is_clock(cells[name][0])]
        dated = [(name, key) for name, key in keys if name not in dict(clocks)]
        if clocks and dated and not any((key % times.DAY).any() for _, key in dated):
            return [(name, day + clock) for name, day in dated for _, clock in clocks]
        return dated or clocks


def _texts(cells: Any) -> pl.Series:
    """A column as text, with a missing cell as an empty one."""
    if isinstance(cells, pl.Series) and not cells.dtype.is_nested():
        cells = cells.to_physical() if cells.dtype == pl.Duration else cells
        return cells.cast(pl.String).fill_null("")
    return pl.Series(["" if cell is None else str(cell) for cell in cells], dtype=pl.String)
