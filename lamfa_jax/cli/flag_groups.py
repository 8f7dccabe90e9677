"""absl flags made from the fields of settings dataclasses.

Each parse has its own `FlagValues`, so importing a command adds no global flag.
"""

import dataclasses
import os
import re
import textwrap
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from absl import flags

from lamfa_jax.automata.text import read_text

HELP_FLAGS = frozenset({"-h", "-help", "--help", "--helpshort", "--helpfull"})
_DEFINE: dict[Any, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,  # It may be repeated.
}
_HELP_WIDTH = 100
_HELP_INDENT = 33


@dataclasses.dataclass(frozen=True)
class Group:
    """Flags that take their types and defaults from the fields of one dataclass."""

    title: str
    settings: Any  # The dataclass.
    help: Mapping[str, str]  # By field. A field without an entry gets no flag in this group.
    prefix: str = ""
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def flag(self, field: str) -> str:
        """The name of a field's flag."""
        return self.renamed.get(field, self.prefix + field)

    @property
    def names(self) -> list[str]:
        return [self.flag(field) for field in self.help]

    def only(self, title: str, *fields: str) -> "Group":
        """The flags of some of its fields."""
        return dataclasses.replace(self, title=title, help={x: self.help[x] for x in fields})

    def build(self, values: flags.FlagValues, **others: Any) -> Any:
        """The settings that the flags, and `others`, spell. They check themselves."""
        given = {field: values[self.flag(field)].value for field in self.help}
        try:
            return self.settings(**given | others)
        except ValueError as error:  # Its message starts with the field's name.
            raise ValueError(f"{self.prefix}{error}") from error


def define(groups: Iterable[Group]) -> flags.FlagValues:
    """The groups' flags, at their defaults."""
    values = flags.FlagValues()
    for group in groups:
        hints = typing.get_type_hints(group.settings)
        defaults = {field.name: field.default for field in dataclasses.fields(group.settings)}
        for field, text in group.help.items():
            hint = hints[field]
            kinds = (hint, typing.get_origin(hint), *typing.get_args(hint))  # As in `int | None`.
            definer = next(_DEFINE[kind] for kind in kinds if kind in _DEFINE)
            definer(group.flag(field), defaults[field], text, flag_values=values)
    return values


def paths_among(values: flags.FlagValues, args: Sequence[str]) -> list[str]:
    """Reads the flags into `values`, and returns the other arguments. Raises ValueError.

    `values` gains `flagfile`: the files that were read for more flags.
    """
    files: list[str] = []
    try:
        paths = values(["lamfa", *_with_flag_files(args, files)])[1:]
    except flags.Error as error:
        reason = str(error).removeprefix("ERROR:: ")
        raise ValueError(f"{reason} (--help lists the flags)") from error
    flags.DEFINE_multi_string("flagfile", files, "", flag_values=values)
    return paths


def _with_flag_files(args: Iterable[str], files: list[str]) -> Iterator[str]:
    """absl would read each --flagfile in the locale's encoding, and not say which it had read."""
    words = iter(args)
    for word in words:
        name, equals, path = word.partition("=")
        if word == "--":
            yield from (word, *words)
        elif name not in ("--flagfile", "-flagfile"):
            yield word
        elif (path := path if equals else next(words, "")) not in files:
            files.append(path)
            lines = (line.strip() for line in read_lines(path))
            more = [line for line in lines if line and not line.startswith(("#", "//"))]
            yield from _with_flag_files(more, files)


def read_lines(path: str) -> list[str]:
    """The lines of a file that a flag names, whatever editor saved it."""
    try:
        return re.split(r"\r\n?|\n", read_text(os.path.expanduser(path)))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def parse(groups: Iterable[Group], args: Sequence[str]) -> flags.FlagValues:
    """Reads `args`, all of which must be flags. Raises ValueError."""
    values = define(groups)
    refuse_paths(paths_among(values, args))
    return values


def refuse_paths(paths: Sequence[str]) -> None:
    """For a command that takes only flags."""
    if paths:
        raise ValueError(f"unexpected argument {paths[0]!r}; write each setting as --name=value")


def refuse_flags(values: flags.FlagValues, names: Iterable[str], reason: str) -> None:
    """Raises ValueError if one of these flags is not at its default."""
    for name in names:
        if values[name].value != values[name].default:
            raise ValueError(f"--{name} {reason}")


def describe(groups: Sequence[Group]) -> str:
    """The flags, group by group, with their defaults."""
    values = define(groups)
    lines = []
    for group in groups:
        lines += ["", f"{group.title}:"]
        lines += [_describe_flag(values[name]) for name in group.names]
    return "\n".join(lines)


def _describe_flag(flag: flags.Flag) -> str:
    if flag.boolean:
        form = f"--no{flag.name}" if flag.default else f"--{flag.name}"
    else:
        form = f"--{flag.name}={'...' if flag.default in (None, []) else flag.default}"
    return textwrap.fill(
        flag.help or "",
        _HELP_WIDTH,
        initial_indent=f"  {form} ".ljust(_HELP_INDENT),
        subsequent_indent=" " * _HELP_INDENT,
        break_on_hyphens=False,
    )
