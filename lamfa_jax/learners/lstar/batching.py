"""Calls a user's function in batches that fit a deadline, and checks what it answers."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lamfa_jax.learners.limits import Limits

_GROWTH = 8  # No batch is more than this many times the largest before it.
_JAX_SIZES = (64, 512)  # With one row and the most, all that JAX compiles for.
_OVERRUN = 0.25  # Seconds past the deadline at which a call may be expected to end.
_CAUTION = 2  # A call may take this many times as long as expected.
_REPEAT_EVERY = 16  # One call in this many is made twice, to catch dropout.
# These calls are kept to be made again much later, which catches a network that keeps state.
_OPENING_CALLS, _OPENING_ROWS, _RECENT_CALLS = 10, 512, 16
_ROUNDING = 1e-3  # An accelerator may round the same batch differently each time.

GETS_WORDS = 'Its words may be empty; a word is a tuple of symbols, and "".join(word) is its text'
GETS_ARRAYS = "It gets NumPy arrays; wrap it in jax.jit if it needs JAX's"

Call = tuple[list[Any], np.ndarray]  # The arguments and the answer.


class OutOfTimeError(Exception):
    """The deadline has passed. It never reaches a user."""


class Clock(Limits):
    """The time limit, for work that is cut off wherever it stands."""

    def __init__(self, time_limit: float | None = None) -> None:
        super().__init__(time_limit)
        self._limit = self._deadline = time_limit or math.inf
        self.enter(1)

    @property
    def seconds_left(self) -> float:
        return self._deadline - self.seconds

    def check(self) -> None:
        if self.expired():
            raise OutOfTimeError

    @contextlib.contextmanager
    def until(self, share: float = 1, grace: float = 0) -> Iterator[None]:
        """Runs a block that may be cut short without harm, `grace` seconds after that share."""
        self._deadline = share * self._limit + grace
        self.enter(share + grace / self._limit)
        with contextlib.suppress(OutOfTimeError):
            yield
        self._deadline = self._limit
        self.enter(1)


class Batched:
    """A function of rows, which may be given any number of them.

    Some calls are made again with the very same batch, which must give the same answer.
    Rounding that varies with the batch's shape therefore raises no alarm.
    """

    def __init__(
        self, function: Callable[..., Any], name: str, clock: Clock, max_rows: int, width: int = 0
    ) -> None:
        """The function gives a label for each row, or a vector if `width` is given."""
        self._function, self._name, self._clock = function, name, clock
        self._max_rows, self._width = max_rows, width
        self._pads = False  # To a few sizes, since JAX compiles for each.
        self._sizes = [*(size for size in _JAX_SIZES if size < max_rows), max_rows]
        self._largest, self._row_seconds, self._quickest = 1, 0.0, math.inf
        self._timed_length = 1  # Of the longest word in the batch that gave `_row_seconds`.
        self._opening: list[Call] = []
        self._recent: collections.deque[Call] = collections.deque(maxlen=_RECENT_CALLS)
        self._batches = self._rows = self.calls = 0

    def __call__(self, *columns: Any) -> np.ndarray:
        parts, done, total = [], 0, len(columns[0])
        while done < total:
            affordable = self._affordable(columns[0][done : done + self._max_rows])
            size = rows = min(total - done, self._max_rows, _GROWTH * self._largest, affordable)
            if self._pads:
                sizes = [size for size in self._sizes if size <= affordable] or [affordable]
                size = next((size for size in sizes if size >= rows), sizes[-1])
                rows = min(rows, size)
            batch = [_padded(column[done : done + rows], size) for column in columns]
            parts.append(self._ask(batch))
            self._remember((batch, parts[-1]))
            parts[-1] = parts[-1][:rows]
            done += rows
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if parts else np.zeros(0, bool)

    def audit(self, recent: bool = False) -> None:
        """Repeats the first calls, or the latest."""
        for call in self._recent if recent else self._opening:
            self._repeat(call)

    def _affordable(self, rows: Any) -> int:
        """How many such rows there is time for. Only close to the deadline does this bind."""
        if not self.calls:
            return 1
        left = self._clock.seconds_left + _OVERRUN
        # The first calls may have been slow only because they compiled.
        if left < _OVERRUN or (self.calls > 2 and self._quickest > left):
            raise OutOfTimeError
        longer = max(_longest(rows) / self._timed_length, 1)
        seconds = max(self._row_seconds * longer, 1e-9) * _CAUTION
        return max(1, int(min(left / seconds, self._max_rows)))

    def _ask(self, batch: list[Any]) -> np.ndarray:
        rows, start = len(batch[0]), self._clock.seconds
        try:
            given = self._function(*[column.copy() for column in batch])
        except Exception as error:
            gets = GETS_WORDS if isinstance(batch[0], list) else GETS_ARRAYS
            error.add_note(f"Raised by {self._name}. {gets}.")
            raise
        answer = self._checked(given, rows)
        seconds = self._clock.seconds - start
        self.calls += 1
        self._pads = type(given).__module__.startswith("jax")
        self._quickest = min(self._quickest, seconds)
        if 2 * rows >= self._largest or seconds < self._row_seconds * rows:
            self._largest, self._row_seconds = max(self._largest, rows), seconds / rows
            self._timed_length = _longest(batch[0])
        return answer

    def _remember(self, call: Call) -> None:
        self._recent.append(call)
        if len(self._opening) < _OPENING_CALLS and self._rows < _OPENING_ROWS:
            self._opening.append(call)
        self._batches += 1
        self._rows += len(call[1])
        if self._batches % _REPEAT_EVERY == 3:
            self._repeat(call)
        if self._batches >= 64 and self._batches.bit_count() == 1:
            self.audit()

    def _repeat(self, call: Call) -> None:
        batch, before = call
        if self._affordable(batch[0]) < len(before):
            return
        now = self._ask(batch)
        if np.array_equal(now, before):
            return
        old, new = before.astype(float), now.astype(float)
        if self._width and np.allclose(new, old, rtol=_ROUNDING, atol=_ROUNDING):
            return
        row = int(np.flatnonzero((now != before).reshape(len(now), -1).any(axis=1))[0])
        about = f" on {batch[0][row]!r:.80}" if isinstance(batch[0], list) else ""
        raise ValueError(
            f"{self._name} changed its answer{about} when given the same batch again; "
            "turn off dropout and other randomness, and keep no state between calls"
        )

    def _checked(self, given: Any, rows: int) -> np.ndarray:
        shape = (rows, self._width) if self._width else (rows,)
        what = "states" if self._width else "labels"
        expected = f"{self._name} must return {what} of shape {shape} for a batch of {rows}"
        try:
            answer = np.array(given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{expected}, not this {type(given).__name__}: {error}") from error
        if not np.can_cast(answer.dtype, float, "same_kind"):
            raise ValueError(f"{expected}, not {given!r:.60}")
        if answer.shape != shape:
            raise ValueError(f"{expected}, but it returned shape {answer.shape}")
        if answer.dtype == bool:
            return answer
        if math.isnan(answer.max()):
            raise ValueError(f"{self._name} returned NaN; check the weights, and for overflow")
        if self._width:
            return answer
        if (stray := answer[(answer != 0) & (answer != 1)]).size:
            raise ValueError(
                f"{self._name} must return True or False, not {stray[0]}; "
                "compare a probability with 0.5, or a logit with 0"
            )
        return answer.astype(bool)


def _longest(rows: Any) -> int:
    """Whole words cost by their length, and states all the same."""
    return 1 + max(map(len, rows)) if isinstance(rows, list) else 1


def _padded(rows: Any, size: int) -> Any:
    """The rows, with the last repeated up to `size`."""
    if len(rows) == size:
        return rows
    if isinstance(rows, list):
        return rows + rows[-1:] * (size - len(rows))
    return rows[np.minimum(np.arange(size), len(rows) - 1)]
