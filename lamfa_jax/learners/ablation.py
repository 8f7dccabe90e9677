"""Leaves steps out of the default method, to measure what each is worth. Not a public interface."""

import contextlib
import contextvars
from collections.abc import Iterator

STEPS = {
    "clusters": "the start from k-means on the hidden states",
    "behaviour": "the start from how prefixes behave on the suffixes they share",
    "polish": "sending each edge to its best target",
    "merge": "merging states down to one, which fills the frontier",
    "split": "splitting states",
    "questions": "learning states by questioning the model",
    "gap": "finding the cut in a gap of the log-probabilities; without it the cut is 0.02",
    "votes": "hardening by a vote of each state's visits; without it, by their mean probability",
    "knee": "choosing the rule at the knee of the mismatch; without it, by a price in KL",
    "challenge": "testing the chosen rule against its rivals on the model",
    "repair": "merging idle states away, and asking the model where rare edges lead",
}
FIXED_CUT = 0.02

_left_out = contextvars.ContextVar[frozenset[str]]("left_out", default=frozenset())


@contextlib.contextmanager
def without(*names: str) -> Iterator[None]:
    """Inside, `extract_dfa` skips these `STEPS`."""
    if unknown := sorted(set(names) - set(STEPS)):
        raise ValueError(f"unknown step {unknown[0]!r}; the steps are {', '.join(STEPS)}")
    token = _left_out.set(_left_out.get() | set(names))
    try:
        yield
    finally:
        _left_out.reset(token)


def runs(step: str) -> bool:
    """Whether this one of the `STEPS` is to be taken."""
    return step not in _left_out.get()
