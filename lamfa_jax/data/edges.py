"""Tables of edges: rows of (from, symbol, to), in a file, a data frame or a list."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from lamfa_jax.data.formats import header, tables
from lamfa_jax.data.reader import open_source
from lamfa_jax.data.reading import Reading, folded
from lamfa_jax.data.source import Source

ENDINGS = (".csv", ".tsv", ".parquet")
_FROM = re.compile(r"(from|source|src|start|origin|u)( ?(state|node|id))?|(current )?state")
_TO = re.compile(r"(to|target|tgt|dst|dest|destination|end|next|v)( ?(state|node|id))?")
_SYMBOL = re.compile(r"symbol|label|token|input|action|event|direction|letter")

Row = tuple[str, Sequence[Any]]  # Where it stands, and its cells.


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
        rows: list[Row] = []
        if tables.is_parquet(source):
            table = tables.read_parquet(source)
            rows.append((source.name, table.names))
        else:
            wide = {n: cells for n, cells in _first_rows(source).items() if len(cells) >= 3}
            if not wide:
                raise ValueError(f"{source.name} has no rows of three cells: from, symbol and to")
            source.skip(next((n for n in wide if _ends(wide[n])), min(wide)) - 1)
            source.reading = dataclasses.replace(source.reading, header=False)
            table = tables.read_csv(source)
        for lines, columns in table.batches:
            places = (f"{source.name}, line {line}" for line in lines)
            rows += zip(places, zip(*columns.values(), strict=True), strict=True)
    return _edges(rows, symbols)


def listed_edges(table: Any, symbols: Collection[str]) -> list[Edge]:
    """The edges of a pandas or Polars frame, or of a list of triples or of dicts."""
    rows = list(table)
    if hasattr(table, "columns"):
        rows = [table.columns, *zip(*(table[name] for name in table.columns), strict=True)]
    elif rows and isinstance(rows[0], dict):
        rows = [list(rows[0]), *([row.get(key) for key in rows[0]] for row in rows)]
    first = 0 if hasattr(table, "columns") or len(rows) > len(list(table)) else 1
    for number, row in enumerate(rows, first):
        if isinstance(row, str) or not isinstance(row, Iterable):
            raise ValueError(f"edge {number} must be (from, symbol, to), not {row!r:.60}")
    return _edges([(f"edge {n}", list(row)) for n, row in enumerate(rows, first)], symbols)


def text_of(cell: Any) -> str:
    """A name as it was typed: a data frame may have made 7.0 of 7, and NaN of nothing."""
    if isinstance(cell, float) and (cell.is_integer() or cell != cell):
        return "" if cell != cell else str(int(cell))
    return "" if cell is None else str(cell)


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


def _edges(rows: Sequence[Row], symbols: Collection[str]) -> list[Edge]:
    texts = [(where, [text_of(cell) for cell in cells]) for where, cells in rows]
    if not texts:
        return []
    (place, first), known = texts[0], set(symbols)
    filled = [i for i in range(len(first)) if any(x[i : i + 1] != [""] for _, x in texts)]
    below = {cell for _, cells in texts[1:] for cell in cells}
    # A first row is data if the model or the other rows know anything in it.
    named = known.isdisjoint(first) and below.isdisjoint(filter(None, first)) and bool(below)
    ends = _ends(first) if named or known.isdisjoint(first) else None
    texts = [row for row in texts if row[1] != first] if named or ends else texts
    others = [i for i in filled if i not in (ends or ())]

    def fit(column: int) -> tuple[bool, bool, bool]:
        values = {cell for _, cells in texts for cell in cells[column : column + 1]}
        by_name = bool(named and _SYMBOL.fullmatch(folded(first[column])))
        return by_name, values <= known, bool(ends and first[column]) or column == filled[1]

    if not others or (not ends and len(filled) != 3):
        raise ValueError(
            f"{place} has {len(filled)} cells; a table of edges needs three, or a header "
            "that names its columns from, symbol and to"
        )
    # Without a header the order is from, symbol, to, unless only the last column has symbols.
    column = max(others if ends else filled[1:], key=fit)
    source, target = ends or [i for i in filled if i != column]
    edges = []
    for where, cells in texts:
        parts = [cells[i] if i < len(cells) else "" for i in (source, column, target)]
        if not all(parts):
            raise ValueError(f"{where} has no {('from', 'symbol', 'to')[parts.index('')]!r}")
        edges.append(Edge(where, *parts))
    return edges
