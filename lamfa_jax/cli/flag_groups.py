"""absl flags made from the fields of settings dataclasses.

Each parse has its own `FlagValues`, so importing a command adds no global flag.
"""

import dataclasses
import textwrap
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from absl import flags

from lamfa_jax.cli.arguments import paths_among

_DEFINE: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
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
            kind = (typing.get_args(hints[field]) or [hints[field]])[0]  # Of `int | None`, int.
            _DEFINE[kind](group.flag(field), defaults[field], text, flag_values=values)
    return values


def parse(groups: Iterable[Group], args: Sequence[str]) -> flags.FlagValues:
    """Reads `args`, all of which must be flags. Raises ValueError."""
    values = define(groups)
    stray = paths_among(values, args)
    if stray:
        raise ValueError(f"unexpected argument {stray[0]!r}; write each setting as --name=value")
    return values


def describe(groups: Sequence[Group]) -> str:
    """The flags, group by group, with their defaults."""
    values = define(groups)
    lines = []
    for group in groups:
        lines += ["", f"{group.title}:"]
        lines += [_describe_flag(values[group.flag(field)]) for field in group.help]
    return "\n".join(lines)


def _describe_flag(flag: flags.Flag) -> str:
    if flag.boolean:
        form = f"--no{flag.name}" if flag.default else f"--{flag.name}"
    else:
        form = f"--{flag.name}={'...' if flag.default is None else flag.default}"
    return textwrap.fill(
        flag.help or "",
        _HELP_WIDTH,
        initial_indent=f"  {form} ".ljust(_HELP_INDENT),
        subsequent_indent=" " * _HELP_INDENT,
        break_on_hyphens=False,
    )
