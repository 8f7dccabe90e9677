"""The clock and the record of which limit, if any, ended an extraction."""

import math
import time
from collections.abc import Callable

from lamfa_jax.results.result import StopReason

# Each stage ends by this share of the time limit, which leaves time for those after it.
ALPHABET, FRESH_SAMPLING, SAMPLING, SEARCH, CHECKING = 0.25, 0.35, 0.6, 0.85, 0.97


class Limits:
    """`agreed` turns what this process's clock says into what every process acts on."""

    def __init__(self, time_limit: float | None, agreed: Callable[[bool], bool] = bool) -> None:
        self._agreed = bool if time_limit is None else agreed
        self._start = time.monotonic()
        self._time_limit = math.inf if time_limit is None else time_limit
        self._stage = SAMPLING
        self.stop_reason: StopReason = "converged"

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def overdue(self) -> bool:
        """Whether a stage was cut short and the whole limit is up, so that extras are left out."""
        return self.stop_reason == "time_limit" and self._past(1)

    @property
    def left(self) -> float:
        """The seconds that this stage still has."""
        return max(self._stage * self._time_limit - self.seconds, 0)

    def enter(self, stage: float) -> None:
        self._stage = stage

    def expired(self) -> bool:
        """Whether this stage is out of time. Ask only when there is work left to skip."""
        if not self._past(self._stage):
            return False
        self.stop_reason = "time_limit"
        return True

    def reached(self, reason: StopReason) -> None:
        if self.stop_reason == "converged":
            self.stop_reason = reason

    def _past(self, share: float) -> bool:
        return self._agreed(self.seconds >= share * self._time_limit)
