"""Event logs, with one event a row: which rows form a sequence, and in what order."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from lamfa_jax.automata.table import Word
from lamfa_jax.data import times
from lamfa_jax.data.reading import LABEL, LIFECYCLE, Batch, LineError, Reading
from lamfa_jax.data.source import SAMPLE

MAX_EVENTS = 20_000_000  # That are held at once.
_ADVICE = "mend it, or keep the file's order with --order_by=none"
_STARTS = ("start", "started", "begin")
_COMPLETIONS = ("complete", "completed", "end", "ended", "finish", "finished", "done", "stop")
# The other transitions of XES's standard life cycle, less the ways to fail.
_PAUSES = ("schedule", "assign", "reassign", "suspend", "resume")

Keys = list[tuple[str, np.ndarray]]  # Columns' names, and their times as numbers.


class Log:
    """The events of some batches, of which the `first` shows the columns that hold times."""

    def __init__(self, first: Batch, batches: Iterator[Batch], reading: Reading) -> None:
        self._reading, self._frames = reading, (self._frame(batch) for batch in batches)
        self.times = [reading.order_by] if reading.order_by not in (None, "", "none") else []
        if reading.order_by is None:
            others = (n for n in first[1] if n not in (reading.column, reading.group_by))
            self.times = [n for n in others if times.holds_times(n, _texts(first[1][n][:SAMPLE]))]
        self.lifecycle = reading.lifecycle_column
        if self.lifecycle is None:
            others = (n for n in first[1] if n not in (reading.column, reading.group_by))
            names = sorted(others, key=LIFECYCLE.__ne__)
            self.lifecycle = next((n for n in names if _holds_phases(n, first[1][n])), None)

    def steps(self) -> Iterator[tuple[int, str, str]]:
        """Each event's line, name and group. It streams if it need not be put in order."""
        frames: Iterator[pl.DataFrame] = self._frames
        if self.times or self.lifecycle:
            log, order, _ = self._in_order()
            frames = log[order].iter_slices()
        for frame in frames:
            yield from frame.select("line", "event", "group").iter_rows()

    def sequences(self, split: Callable[[int, str], Word]) -> Iterator[tuple[int, Word, Any]]:
        """The first line, the symbols and the distinct labels of each group."""
        log, order, starts = self._in_order()
        spans = itertools.pairwise([*starts.tolist(), len(order)])
        firsts, codes = _numbered(log["event"])
        parts = list(map(split, log["line"].gather(firsts), log["event"].gather(firsts)))
        if all(len(part) == 1 for part in parts):  # As is usual, and much quicker to join.
            symbols = np.array([part[0] for part in parts], object)[codes[order]]
            words = (tuple(symbols[a:b].tolist()) for a, b in spans)
        else:
            words = (tuple(s for code in codes[order[a:b]] for s in parts[code]) for a, b in spans)
        labels: Iterator[tuple[str, ...]] = itertools.repeat(())
        if LABEL in log:
            marks = np.split(log[LABEL].gather(order).to_numpy(), starts[1:])
            labels = (tuple(dict.fromkeys(group)) for group in marks)
        return zip(log["line"].to_numpy()[order[starts]].tolist(), words, labels, strict=False)

    def _frame(self, batch: Batch) -> pl.DataFrame:
        (lines, columns), reading = batch, self._reading
        label = LABEL if reading.label_column is None else reading.label_column or None
        names = {"event": reading.column, "group": reading.group_by, LABEL: label}
        names["phase"] = self.lifecycle
        names |= {f"time {name}": name for name in self.times}
        cells = {key: _texts(columns[n]) for key, n in names.items() if n and n in columns}
        if not (reading.keep_spaces or reading.delimiter):  # Cells of CSV come trimmed.
            cells = {key: texts.str.strip_chars() for key, texts in cells.items()}
        if "phase" in cells:
            cells["phase"] = _plain(cells["phase"])
        frame = pl.DataFrame({"line": lines, **cells})
        for key in ("group", "event"):
            for line in frame["line"].filter(frame[key] == ""):
                raise LineError(line, f"{names[key]!r} is empty, but each event of a log needs one")
        only_ascii = (frame["group"].str.len_bytes() == frame["group"].str.len_chars()).all()
        return frame if only_ascii else frame.with_columns(pl.col("group").str.normalize("NFKC"))

    def _in_order(self) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """All events, their order by group and then stably by time, and where groups start."""
        log, texts = pl.DataFrame(), pl.col("^(event|group|label|phase)$")
        for frame in self._frames:
            log.vstack(frame.with_columns(texts.cast(pl.Categorical)), in_place=True)
            if len(log) > MAX_EVENTS:
                cause = f"the log passes the limit of {MAX_EVENTS:,} events; take a sample of it"
                raise LineError(log["line"][MAX_EVENTS], cause)
        dates, clocks = self._time_keys(log)
        codes = _numbered(log["group"])[1]
        order = np.lexsort([*(key for _, key in reversed(dates + clocks)), codes])
        inside = np.diff(codes[order]) == 0
        same_date = self._check_order(log["line"], order, inside, dates)
        self._check_order(log["line"], order, same_date, clocks, dated=bool(dates))
        if "phase" in log:
            order = order[_once_each(log[order])]
            inside = np.diff(codes[order]) == 0
        return log.select("line", texts), order, np.flatnonzero(np.append(True, ~inside))

    @staticmethod
    def _check_order(
        lines: pl.Series, order: np.ndarray, pairs: np.ndarray, keys: Keys, dated: bool = False
    ) -> np.ndarray:
        """All keys must agree on these pairs of neighbours. Returns the pairs that they tie."""
        tied = pairs.copy()
        for name, key in keys:
            gaps = np.diff(key[order]) * pairs
            tied &= gaps == 0
            cause = f"{keys[0][0]!r} and {name!r} give two orders; name one with --order_by"
            if name == keys[0][0]:
                cause = f"{name!r} gives two orders; say --day_first or --noday_first"
            for row in order[1:][gaps < 0]:
                raise LineError(lines[int(row)], cause)
            for row in order[1:][gaps > (np.inf if dated else times.longest_gap(key))]:
                cause = f"{name!r} leaves out the day or the year, which may change in this group"
                raise LineError(lines[int(row)], f"{cause}; {_ADVICE}")
        return tied

    def _time_keys(self, log: pl.DataFrame) -> tuple[Keys, Keys]:
        """Each reading of each column that is all times: dates, and clocks that order a day."""
        cells, day_first = {n: log[f"time {n}"] for n in self.times}, self._reading.day_first
        found = [(n, key) for n in cells for key in times.readings(n, cells[n], day_first)]
        keys = [(name, key.to_numpy()) for name, key in found if not key.has_nulls()]
        clocks = [(name, key) for name, key in keys if times.is_clock(name, cells[name][0], key)]
        dates = [(name, key) for name, key in keys if name not in dict(clocks)]
        groups = log.select("group")
        for name, gappy in ((name, key) for name, key in found if key.has_nulls()):
            # Another column of dates may stand in, unless it is the same throughout each group.
            if all(groups.with_columns(key=k).n_unique() == groups.n_unique() for _, k in dates):
                row = gappy.is_null().arg_true()[0]
                cause = f"{cells[name][row][:60]!r} in {name!r} is no time; {_ADVICE}"
                raise LineError(log["line"][row], cause)
        clocks = clocks if all(times.are_days(key) for _, key in dates) else []
        self.times = list(dict(dates + clocks))
        return dates, clocks


def _holds_phases(name: str, cells: Any) -> bool:
    """Whether it is XES's own column, or most cells tell of a life cycle, not all of its end."""
    words = _plain(_texts(cells[: 10 * SAMPLE]))
    if name == LIFECYCLE:  # Its starts may come late in the file.
        return bool((words != "").any())
    known = words.filter(words.is_in(_STARTS + _PAUSES + _COMPLETIONS))
    return 2 * len(known) > len(words.filter(words != "")) and not known.is_in(_COMPLETIONS).all()


def _plain(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFKC").str.strip_chars(" \t.").str.to_lowercase()


def _once_each(log: pl.DataFrame) -> np.ndarray:
    """Which rows count: an activity's completion or, if it has none, its start or first row."""
    phase, activity = pl.col("phase"), ("group", "event")
    starts, pauses = phase.is_in(_STARTS), phase.is_in(_PAUSES)
    ends = ~(starts | pauses)
    unfinished = starts & (starts.cum_sum() > ends.sum()).over(activity)
    waiting = (pauses.all() & (pauses.cum_sum() == 1)).over(activity)
    return log.select(ends | unfinished | waiting).to_series().to_numpy()


def _numbered(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The rows in which a category is new, and each row's number among those categories."""
    codes, firsts = cells.to_physical().to_numpy(), cells.to_physical().arg_unique()
    numbers = np.zeros(codes.max() + 1, np.int32)
    numbers[codes[firsts]] = np.arange(len(firsts))
    return firsts, numbers[codes]


def _texts(cells: Any) -> pl.Series:
    """A column as text, with a missing cell as an empty one."""
    if isinstance(cells, pl.Series) and not cells.dtype.is_nested():
        cells = cells.to_physical() if cells.dtype == pl.Duration else cells
        return cells.cast(pl.String).fill_null("")
    return pl.Series(["" if cell is None else str(cell) for cell in cells], dtype=pl.String)
