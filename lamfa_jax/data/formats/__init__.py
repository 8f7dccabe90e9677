"""The file formats. To add one, write a function that gives a `Table`, and list it in `FORMATS`.

A format only cuts a file into rows and columns. `data.reader` then picks the columns, splits
cells into symbols and puts a log's events in order, in the same way for all of them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lamfa_jax.data.formats import counted, header, json_values, plain, tables, xes
from lamfa_jax.data.reading import Table
from lamfa_jax.data.source import Source


class Format(NamedTuple):
    title: str
    read: Callable[[Source], Table]
    fits: Callable[[Source], bool]  # Whether a file's start looks like this format.
    endings: tuple[str, ...] = ()


_JSON = (".json", ".jsonl", ".ndjson")
FORMATS = {  # In the order in which they are tried.
    "parquet": Format("Parquet", tables.read_parquet, tables.is_parquet, (".parquet",)),
    "xes": Format("XES", xes.read, xes.fits, (".xes",)),
    "json": Format("a JSON array", json_values.read_array, json_values.is_array, _JSON),
    "jsonl": Format("JSON Lines", json_values.read_lines, json_values.is_lines, _JSON),
    "csv": Format("CSV", tables.read_csv, header.is_table),
    "pautomac": Format("PAutomaC", partial(counted.read, False), partial(counted.fits, False)),
    "abbadingo": Format(
        "Abbadingo or FlexFringe", partial(counted.read, True), partial(counted.fits, True)
    ),
    "labelled": Format("`sequence:label` on each line", plain.read_labelled, plain.is_labelled),
    "lines": Format("one sequence a line", plain.read_lines, lambda source: True),
}


def find_format(source: Source, labelled: bool) -> str:
    """The given format, or else the one that fits below any title."""
    kind = _first_fit(source, labelled)
    if kind in ("csv", "labelled", "lines") and header.recall_table(source):
        return "csv"
    reading = source.reading
    plain = kind in ("lines", "labelled") and (reading.header or not reading.format)
    return _first_fit(source, labelled) if plain and header.skip_titles(source) else kind


def _first_fit(source: Source, labelled: bool) -> str:
    """Among the formats with the file's ending, if there are any."""
    named = [name for name in FORMATS if source.ending in FORMATS[name].endings]
    *others, last = [source.reading.format] if source.reading.format else named or FORMATS
    if labelled and last == "lines":
        others, last = others[:-1], "labelled"
    return next((name for name in others if FORMATS[name].fits(source)), last)
