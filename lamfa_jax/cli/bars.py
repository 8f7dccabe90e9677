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
    # This leaves room for the echo of Ctrl-C: a line that wraps cannot be cleared.
    width = min(os.get_terminal_size(sys.stderr.fileno()).columns or 80, 80) - 4
    with tqdm(total=1, leave=False, miniters=0, ncols=width, bar_format=_FORMAT) as bar:

        def show(stage: str, done: int, total: int) -> None:
            bar.total = max(total, done)
            if bar.desc != stage:
                bar.desc = stage
                bar.reset()
            bar.update(done - bar.n)

        yield show
