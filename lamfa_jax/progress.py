"""How long-running library code tells a program how far it is."""

from collections.abc import Callable

# (stage, done, total). `total` is an upper bound: a stage may end early.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
