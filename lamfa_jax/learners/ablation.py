"""Leaves parts out of the default method, to measure what each is worth. Not a public interface."""

import contextlib
import contextvars
from collections.abc import Iterator

PARTS = {
    "flat": "the cut just above a flat floor",
    "symbols": "a cut for each symbol",
    "refit": "centring the cuts between the states' margins",
    "crispness": "taking a clear-cut model at its word",
    "suffixes": "random suffixes for each new state",
    "folding": "states from folding the sample",
    "tests": "tests of each edge",
    "separation": "suffixes that tell like states apart",
    "pumping": "going round each cycle",
    "sweep": "all short prefixes",
    "reach": "keeping to the model's own lengths",
    "traffic": "votes for common steps",
    "redirect": "redirecting edges",
    "merge": "merging states",
    "split": "splitting states, in the search by KL",
    "noise": "a price that rises with the noise",
    "length": "leaving out a length limit",
    "tolerance": "faithful states from the discrimination tree",
}

_left_out = contextvars.ContextVar[frozenset[str]]("left_out", default=frozenset())


@contextlib.contextmanager
def without(*names: str) -> Iterator[None]:
    """Inside, `extract_dfa` skips these `PARTS`."""
    if unknown := sorted(set(names) - set(PARTS)):
        raise ValueError(f"unknown part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    token = _left_out.set(_left_out.get() | set(names))
    try:
        yield
    finally:
        _left_out.reset(token)


def runs(part: str) -> bool:
    """Whether this one of the `PARTS` is to run."""
    return part not in _left_out.get()
