"""Flags and paths, for the commands that read saved automata."""

from collections.abc import Sequence

from absl import flags

HELP_FLAGS = frozenset({"-h", "-help", "--help", "--helpshort", "--helpfull"})


def paths_among(
    values: flags.FlagValues, args: Sequence[str], known_only: bool = False
) -> list[str]:
    """Reads the flags into `values`, and returns the other arguments. Raises ValueError.

    With `known_only`, flags that `values` lacks are among those returned.
    """
    try:
        return values(["lamfa", *args], known_only)[1:]
    except flags.Error as error:
        reason = str(error).removeprefix("ERROR:: ")
        raise ValueError(f"{reason} (--help lists the flags)") from error
