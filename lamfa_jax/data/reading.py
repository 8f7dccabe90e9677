"""How a file of sequences is to be read, and what reading one gives."""

import codecs
import dataclasses
from typing import NamedTuple

from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_choice

FORMATS = ("lines", "jsonl", "csv", "pautomac", "abbadingo")
WITH_COLUMNS = ("jsonl", "csv")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file. What is left as None is worked out from the file.

    Attributes:
      format: "lines", "jsonl", "csv", "pautomac" or "abbadingo".
      separator: What stands between symbols: "space", "tab", any other text, or "none"
        for one symbol a character.
      column: The CSV column or JSON key that holds the sequence, or the event of a log.
      group_by: The column that says which sequence an event belongs to.
      label_column: The column of labels. By default "label", if there is one; "" ignores labels.
      accept_label: The label of the rows to train on. By default 1, true, yes and the like.
      delimiter: What stands between the cells of a CSV file: "tab" or one character.
      encoding: By default UTF-8, or what a byte-order mark says.
      keep_spaces: Whether spaces around a line or a cell are part of it.
    """

    format: str | None = None
    separator: str | None = None
    column: str | None = None
    group_by: str | None = None
    label_column: str | None = None
    accept_label: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    keep_spaces: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "keep_spaces" and not isinstance(value, str | None):
                raise ValueError(f"{name} must be a string, not {value!r}")
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
        delimiter = self.delimiter
        if delimiter is not None and (len(unnamed(delimiter)) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be tab or one character, not {delimiter!r}")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                raise ValueError(f"unknown encoding {self.encoding!r}; try cp1252") from None


class Record(NamedTuple):
    """A sequence, or one row's part of a sequence if the file is read by groups."""

    line: int  # Where it starts, from 1.
    word: Word
    label: str | None = None  # As written; None if the file has no labels.
    group: str | None = None


class Cell(NamedTuple):
    """A record whose text may still have to be split into symbols."""

    line: int
    value: str | Word
    label: str | None = None
    group: str | None = None


def unnamed(separator: str) -> str:
    """The text that a separator's name stands for; a shell makes these hard to type."""
    return {"none": "", "space": " ", "tab": "\t", "\\t": "\t"}.get(separator, separator)
