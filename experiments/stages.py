"""Times the stages of an extraction, through its `progress` callback."""

import collections
import time


class StageClock:
    """Pass it as `progress=`. The time from one report to the next goes to the former's stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._stage: str | None = None
        self._since = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.perf_counter()
        if self._stage is not None:
            self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now
