"""Ctrl-C ends the program at once, with one line.

A KeyboardInterrupt cannot be relied on. Python drops one that lands in a garbage-collection
callback, an import may turn it into another error, Orbax's threads print tracebacks, and
the interpreter can crash if it shuts down around a compilation. So none is raised. Nothing
needs unwinding, since all that is written must survive a kill in any case.
"""

import atexit
import contextlib
import os
import signal
import sys
from collections.abc import Iterator

EXIT_INTERRUPTED = 130
_advice: list[str] = []


def exit_on_ctrl_c() -> None:
    """Holds for the rest of the process, unless that was started with Ctrl-C off."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # Nothing is left to stop.


@contextlib.contextmanager
def advising(advice: str) -> Iterator[None]:
    """Adds a sentence to the line, if Ctrl-C comes during the block."""
    _advice.append(advice)
    try:
        yield
    finally:
        _advice.pop()


def _exit(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)
    clear = "\r\x1b[K" if os.isatty(2) else ""  # The progress bar.
    with contextlib.suppress(OSError):
        os.write(2, " ".join([f"{clear}lamfa: interrupted.", *_advice]).strip(" ").encode() + b"\n")
    signal.signal(signal.SIGINT, lambda *_: os._exit(EXIT_INTERRUPTED))  # If the flush waits.
    with contextlib.suppress(Exception):  # The pipe may be closed, or in the middle of a write.
        sys.stdout.flush()
    os._exit(EXIT_INTERRUPTED)
