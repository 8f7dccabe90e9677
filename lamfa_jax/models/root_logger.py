"""Keeps the libraries that log through absl from configuring the caller's logging."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def root_logger_kept() -> Iterator[None]:
    """absl calls `logging.basicConfig` if the root logger has no handler, so one is lent."""
    lent = logging.NullHandler()
    try:
        logging.root.addHandler(lent)
        yield
    finally:
        logging.root.removeHandler(lent)
