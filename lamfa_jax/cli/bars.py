"""Progress bars, on a terminal only."""

import contextlib
import os
import sys
from collections.abc import Iterator

from tqdm import tqdm

from lamfa_jax.progress import Progress, silent

# No estimate of the time left, since a stage's total is only an upper bound.
_FORMAT = "{desc:<12} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}]"


@contextlib.contextmanager
def progress_bars() -> Iterator[Progress]:
    """Shows the current stage on one line of standard error, and clears it afterwards."""
    if not sys.stderr.isatty():
        yield silent
        return
    bar: tqdm | None = None

    def show(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None or bar.desc != stage:
            if bar is not None:
                bar.close()
            bar = tqdm(
                desc=stage,
                initial=done,
                total=total,
                leave=False,
                miniters=0,
                ncols=_width(),
                bar_format=_FORMAT,
            )
        bar.total = max(total, done)
        bar.update(done - bar.n)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()


def _width() -> int:
    """Leaves room for the echo of Ctrl-C: a line that wraps cannot be cleared."""
    return min(os.get_terminal_size(sys.stderr.fileno()).columns or 80, 80) - 4
