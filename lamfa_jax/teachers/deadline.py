"""Lets a clock stop an adapter that makes many calls of its model to answer one batch."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

Expired = Callable[[], bool]


def never() -> bool:
    return False


_expired = contextvars.ContextVar[Expired]("expired", default=never)


class _OutOfTime(BaseException):
    """Like an interrupt, it passes the handlers of a model's own errors."""


@contextlib.contextmanager
def until(expired: Expired) -> Iterator[None]:
    """Leaves the block at the first `checkpoint` at which time is up."""
    token = _expired.set(expired)
    try:
        yield
    except _OutOfTime:
        pass
    finally:
        _expired.reset(token)


def checkpoint() -> None:
    """For a place between two calls of a model, at which nothing is half done."""
    if _expired.get()():
        raise _OutOfTime
