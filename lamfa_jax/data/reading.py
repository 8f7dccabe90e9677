"""How a file of sequences is to be read, and what a format makes of one."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

SEQUENCE, LABEL = "", "label"  # The columns of a format that names none.
# The columns of XES, which keep these names in the tables that process miners export.
CASE, ACTIVITY = "case:concept:name", "concept:name"
TIMESTAMP, LIFECYCLE = "time:timestamp", "lifecycle:transition"
DELIMITERS = ("tab", ";", ",", "|")

# Some rows: their line numbers, and their cells by column, each as a list or a Polars series.
Batch = tuple[Any, Mapping[str, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """The reading flags, which `lamfa check --help` explains. None is worked out from the file."""

    format: str | None = None
    separator: str | None = None
    column: str | None = None
    group_by: str | None = None
    order_by: str | None = None
    lifecycle_column: str | None = None
    day_first: bool | None = None
    label_column: str | None = None
    accept_label: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    encoding: str | None = None
    keep_spaces: bool = False
    title: str | None = None  # No flag: the last line that was skipped above plain lines.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if not isinstance(value := getattr(self, field.name), field.type):  # type: ignore[arg-type]
                raise ValueError(f"{field.name} must be {field.type}, not {value!r}")
        if self.delimiter and not re.fullmatch("[\t !#-~]", unnamed(self.delimiter)):
            raise ValueError(
                f"delimiter must be tab or one character of ASCII, not {self.delimiter!r}"
            )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {self.encoding!r}; try cp1252") from None

    @classmethod
    def of(cls, flags: Any) -> "Reading":
        """From a reading, a dict of flags, or None."""
        names = list(vars(cls()))
        if isinstance(flags, Mapping | None) and set(flags or ()) <= set(names):
            return cls(**flags or {})
        if not isinstance(flags, cls):
            raise ValueError(f"reading must be a dict with keys among {names}, not {flags!r}")
        return flags


class Table(NamedTuple):
    """A file as rows and columns. A cell is text, a number, a list, a word or None."""

    batches: Iterator[Batch]
    names: Sequence[str] = ()  # Of the columns, if the format names them.
    line: int = 1  # Where those names stand.
    delimiter: str | None = None


class LineError(ValueError):
    """A fault of one line. Whoever opened the file adds its name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def unnamed(separator: str) -> str:
    """The text that a separator's name stands for; a shell makes these hard to type."""
    return {"none": "", "space": " ", "tab": "\t", "\\t": "\t"}.get(separator, separator)


def folded(name: str) -> str:
    """One spelling for a column's name, whatever its case, spaces and underscores."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())
