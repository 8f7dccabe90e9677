"""The `lamfa` program: runs a command, and turns whatever goes wrong into one message.

It imports next to nothing before it has taken over Ctrl-C.
"""

import io
import os
import sys
from collections.abc import Sequence

from lamfa_jax.cli.interrupts import EXIT_INTERRUPTED as EXIT_INTERRUPTED
from lamfa_jax.cli.interrupts import exit_on_ctrl_c

EXIT_ERROR = 2
EXIT_BROKEN_PIPE = 141


def main(args: Sequence[str] | None = None) -> int:
    """Runs the program and returns its exit code. Given `args`, it leaves Ctrl-C to the caller."""
    if args is None:
        exit_on_ctrl_c()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What the locale cannot encode comes out as an escape that `re` reads the same.
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        from lamfa_jax.cli.commands import dispatch

        return dispatch(sys.argv[1:] if args is None else args)
    except KeyboardInterrupt:
        print("lamfa: interrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except Exception as error:
        if os.environ.get("LAMFA_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        print(f"lamfa: error: {_explain(error)}", file=sys.stderr)
        return EXIT_ERROR


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return "out of memory; try a smaller model, batch or number of samples"
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} (LAMFA_DEBUG=1 shows where)"
