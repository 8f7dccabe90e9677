"""The commands. To add one, give it a line in `COMMANDS`, and a module of its name with:

USAGE   what `--help` prints before the flags
GROUPS  its flags, as `flag_groups.Group`s
run     a function of the parsed flags and the other arguments, which returns the exit code
"""

import difflib
import importlib
from collections.abc import Sequence
from typing import NoReturn

from absl.flags import argparse_flags

from lamfa_jax.cli import flag_groups
from lamfa_jax.version import __version__

COMMANDS = {
    "run": "Train a model on a language or a file, extract its automaton and print its regex.",
    "extract": "Extract the automaton of what a Hugging Face model writes after a prompt.",
    "watch": "Train a model, and plot how its rule forms from checkpoint to checkpoint.",
    "audit": "Measure how far a model is from the rule that it was meant to learn.",
    "check": "Say where each sequence of a file leaves a saved automaton.",
    "diff": "Give the shortest strings on which two automata or regexes differ.",
    "export": "Write a saved automaton as DOT, SVG, JSON, AT&T text or a regex.",
}


def dispatch(args: Sequence[str]) -> int:
    """Imports and runs the command that `args` name."""
    first, *rest = args or ["help"]
    try:
        name = _choose("--help" if first == "help" else first)
    except SystemExit:  # The help or the version has been printed.
        return 0
    command = importlib.import_module(f"lamfa_jax.cli.{name}")
    if flag_groups.HELP_FLAGS.intersection(rest):
        print(command.USAGE, flag_groups.describe(command.GROUPS), sep="\n")
        return 0
    # absl reads the rest, since argparse refuses `--regex -a`, `--separator=--` and `--all=true`.
    values = flag_groups.define(command.GROUPS)
    return command.run(values, flag_groups.paths_among(values, rest))


def _choose(word: str) -> str:
    class Parser(argparse_flags.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            if word.startswith("-"):
                raise ValueError(f"a command must come before the flags, as in: lamfa run {word}")
            close = difflib.get_close_matches(word, COMMANDS, n=1)
            advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(COMMANDS)}"
            raise ValueError(f"unknown command {word!r}; {advice}")

    parser = Parser(
        prog="lamfa",
        description="Turns a trained sequence model into a finite automaton and a regex.",
        epilog="`lamfa COMMAND --help` lists a command's flags.",
        inherited_absl_flags=None,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lamfa-jax {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="name", metavar="COMMAND", required=True
    )
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose, inherited_absl_flags=None)
    return parser.parse_args([word]).name
