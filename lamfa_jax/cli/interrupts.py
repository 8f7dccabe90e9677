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
import socket
import sys
import threading
import time
from collections.abc import Iterator

EXIT_INTERRUPTED = 130
_GRACE_SECONDS = 1.0  # For the main thread to finish a save, and to flush what it has printed.
_advice: list[str] = []
_once = threading.Lock()


def exit_on_ctrl_c() -> None:
    """Holds for the rest of the process, unless that was started with Ctrl-C off."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # Nothing is left to stop.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.detach())
        threading.Thread(target=_exit_from_aside, args=[reader], daemon=True).start()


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
    _tell()
    with contextlib.suppress(Exception):  # The pipe may be closed, or in the middle of a write.
        sys.stdout.flush()
    os._exit(EXIT_INTERRUPTED)


def _exit_from_aside(signals: socket.socket) -> None:
    """A handler runs only once the main thread is back in Python, and a compilation is long."""
    while signals.recv(1)[0] != signal.SIGINT:
        pass
    time.sleep(_GRACE_SECONDS)
    _tell()
    os._exit(EXIT_INTERRUPTED)


def _tell() -> None:
    clear = "\r\x1b[K" if os.isatty(2) else ""  # The progress bar.
    line = " ".join(filter(None, ["lamfa: interrupted.", *_advice]))
    if _once.acquire(blocking=False):
        with contextlib.suppress(OSError):
            os.write(2, f"{clear}{line}\n".encode())
