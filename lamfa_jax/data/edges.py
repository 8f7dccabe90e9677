"""Tables of edges: rows of (from, symbol, to), in a file, a data frame or a list."""

import dataclasses
import itertools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from lamfa_jax.data.formats import header, tables
from lamfa_jax.data.reader import open_source
from lamfa_jax.data.reading import Reading, Table, folded
from lamfa_jax.data.source import Source

ENDINGS = (".csv", ".tsv", ".parquet")
_FROM = re.compile(r"(from|source|src|start|origin|u)( ?(state|node|id))?|(current )?state")
_TO = re.compile(r"(to|target|tgt|dst|dest|destination|end|next|v)( ?(state|node|id))?")
_SYMBOL = re.compile(r"symbol|label|token|input|action|event|direction|letter")

Row = tuple[str, Sequence[str]]  # Where it stands, and its cells.


class Edge(NamedTuple):
    where: str
    source: str
    symbol: str
    target: str


def has_edge_header(path: str | os.PathLike[str]) -> bool:
    """Whether one of a text file's first lines names the two ends of an edge."""
    with open_source(path, Reading(), Reading(), ()) as source:
        return any(_ends(cells) for cells in _first_rows(source).values())


def read_edges(path: str | os.PathLike[str], symbols: Collection[str]) -> list[Edge]:
    """The edges of a CSV or Parquet file. Titles above the table are skipped."""
    with open_source(path, Reading(), Reading(), ()) as source:
        if tables.is_parquet(source):
            table = tables.read_parquet(source)
            return _edges(table.names, _rows(source.name, table), symbols)
        wide = {n: cells for n, cells in _first_rows(source).items() if len(cells) >= 3}
        if not wide:
            raise ValueError(f"{source.name} has no rows of three cells: from, symbol and to")
        source.skip(next((n for n in wide if _is_header(wide[n], symbols)), min(wide)) - 1)
        source.reading = dataclasses.replace(source.reading, header=False)
        rows = _rows(source.name, tables.read_csv(source))
    first, below = rows[0][1], {cell for _, cells in rows[1:] for cell in cells if cell}
    # The first row is data if the model or the other rows know anything in it.
    if _is_header(first, symbols) or (below and {*below, *symbols}.isdisjoint(first)):
        return _edges(first, [row for row in rows if row[1] != first], symbols)
    return _edges((), rows, symbols)


def listed_edges(table: Any, symbols: Collection[str]) -> list[Edge]:
    """The edges of a pandas or Polars frame, or of a list of triples or of dicts."""
    if names := list(getattr(table, "columns", ())):
        rows: list[Any] = list(zip(*(table[name] for name in names), strict=True))
    elif (rows := list(table)) and all(isinstance(row, dict) for row in rows):
        names, rows = list(rows[0]), [[row.get(key) for key in rows[0]] for row in rows]
    for number, row in enumerate(rows, 1):
        if isinstance(row, str) or not isinstance(row, Iterable):
            raise ValueError(f"edge {number} must be (from, symbol, to), not {row!r:.60}")
    texts = [(f"edge {n}", [*map(text_of, row)]) for n, row in enumerate(rows, 1)]
    return _edges([*map(text_of, names)], texts, symbols)


def text_of(cell: Any) -> str:
    """A name as it was typed: a data frame may have made 7.0 of 7, and NaN of nothing."""
    if isinstance(cell, float) and (cell.is_integer() or cell != cell):
        return "" if cell != cell else str(int(cell))
    return "" if cell is None else str(cell)


def state_of(cell: Any) -> str:
    """A state's name. Those that read alike, as 7 and 7.0 do, are one."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text_of(cell)))


def _first_rows(source: Source) -> header.Rows:
    """With spaces as the delimiter, if no other makes three cells."""
    rows = header.first_rows(source)
    if all(len(cells) < 3 for cells in rows.values()):
        source.reading = Reading(delimiter="space")
        rows = header.first_rows(source)
    return dict(list(rows.items())[: header.HEADER_LINES])


def _ends(cells: Sequence[str]) -> tuple[int, int] | None:
    """The columns that a header names as from and to."""
    found = [[i for i, x in enumerate(cells) if end.fullmatch(folded(x))] for end in (_FROM, _TO)]
    return (found[0][0], found[1][0]) if all(found) else None


def _is_header(cells: Sequence[str], symbols: Collection[str]) -> bool:
    """States may be named "start" and "end" too, but then a symbol stands beside them."""
    ends = _ends(cells)
    others = [cell for index, cell in enumerate(cells) if index not in (ends or ())]
    return bool(ends) and all(x not in symbols or _SYMBOL.fullmatch(folded(x)) for x in others)


def _rows(name: str, table: Table) -> list[Row]:
    return [
        (f"{name}, line {line}", [*map(text_of, cells)])
        for lines, columns in table.batches
        for line, *cells in zip(lines, *columns.values(), strict=True)
    ]


def _edges(names: Sequence[str], rows: Sequence[Row], symbols: Collection[str]) -> list[Edge]:
    """Unless `names` say otherwise, the order is from, symbol, to.

    The symbols may also come last, if only that column holds nothing but the model's.
    """
    if not rows:
        return []
    columns = [*map(set, itertools.zip_longest(*(cells for _, cells in rows), fillvalue=""))]
    filled, ends = [i for i, values in enumerate(columns) if any(values)], _ends(names)
    choices = [i for i in filled if i not in ends] if ends else filled[1:] * (len(filled) == 3)
    if not choices:
        raise ValueError(
            f"{rows[0][0]} has {len(filled)} cells; a table of edges needs three, or a header "
            "that names its columns from, symbol and to"
        )
    named = [i for i, name in enumerate(names) if _SYMBOL.fullmatch(folded(name))]
    column = max(choices, key=lambda i: (i in named, columns[i] <= set(symbols)))
    source, target = ends or [i for i in filled if i != column]
    edges = []
    for where, cells in rows:
        parts = [cells[i] if i < len(cells) else "" for i in (source, column, target)]
        if not all(parts):
            raise ValueError(f"{where} has no {('from', 'symbol', 'to')[parts.index('')]!r}")
        edges.append(Edge(where, state_of(parts[0]), parts[1], state_of(parts[2])))
    return edges
