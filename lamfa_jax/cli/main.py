"""The `lamfa` program: picks a command, and turns whatever goes wrong into one message."""

import difflib
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

import lamfa_jax

# Each names a module of this folder with `main(args) -> int`, imported only when it is run.
COMMANDS = {
    "run": "Train a model on a language or a file, extract its automaton and print its regex.",
    "extract": "Extract the automaton of what a Hugging Face model writes after a prompt.",
    "watch": "Train a model, and plot how its rule forms from checkpoint to checkpoint.",
    "check": "Say where each sequence of a file leaves a saved automaton.",
    "diff": "Give the shortest strings on which two automata or regexes differ.",
    "export": "Write a saved automaton as DOT, SVG, JSON, AT&T text or a regex.",
}

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(args: Sequence[str] | None = None) -> int:
    """Runs the program on `args`, by default the process's own, and returns its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What the locale cannot encode comes out as an escape that `re` reads the same.
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return _dispatch(sys.argv[1:] if args is None else args)
    except KeyboardInterrupt as interrupt:
        print("lamfa: interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except Exception as error:
        if os.environ.get("LAMFA_DEBUG"):
            traceback.print_exc()
        print(f"lamfa: error: {_explain(error)}", file=sys.stderr)
        return EXIT_ERROR


def _dispatch(args: Sequence[str]) -> int:
    command = args[0] if args else "--help"
    if command in ("--help", "-h", "help"):
        print(_usage())
        return 0
    if command == "--version":
        print(f"lamfa-jax {lamfa_jax.__version__}")
        return 0
    if command.startswith("-"):
        raise ValueError(f"a command must come before the flags, as in: lamfa run {command}")
    if command not in COMMANDS:
        close = difflib.get_close_matches(command, COMMANDS, n=1)
        advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(COMMANDS)}"
        raise ValueError(f"unknown command {command!r}; {advice}")
    return importlib.import_module(f"lamfa_jax.cli.{command}").main(args[1:])


def _usage() -> str:
    commands = "\n".join(f"  {name:<8} {purpose}" for name, purpose in COMMANDS.items())
    return (
        "Turns a trained sequence model into a finite automaton and a regex.\n\n"
        f"usage: lamfa COMMAND [FLAGS]\n       lamfa --version\n\ncommands:\n{commands}\n\n"
        "`lamfa COMMAND --help` lists a command's flags."
    )


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return "out of memory; try a smaller model, batch or number of samples"
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} (LAMFA_DEBUG=1 shows where)"
