"""CSV and Parquet, through Polars, which is imported only for such files.

DuckDB, Polars and CleverCSV each start in 0.1 to 0.2 s, and none finds a header below a title
that a spreadsheet has padded with commas. DuckDB's sniffer also takes apostrophes for quotes and
a ragged table for one column, in silence, and it gives no line numbers. CleverCSV has neither
Parquet nor dates. Polars has both, guesses nothing, and reads a block at a time.
"""

import re
from collections.abc import Iterator
from typing import Any

from lamfa_jax.data.formats.header import skip_header
from lamfa_jax.data.reading import Batch, LineError, Table, unnamed
from lamfa_jax.data.source import MAX_LINE, Line, Source

_RAGGED: Any = {
    "missing_columns": "insert",
    "extra_columns": "ignore",
    "truncate_ragged_lines": True,
}
_FOOTERS = r"^(Total|```|\(\d+ rows?( affected)?\))$"  # Of spreadsheets, Markdown and SQL shells.
_QUOTED = '"(?:[^"]++|"")*+"'


def is_parquet(source: Source) -> bool:
    return source.start.startswith(b"PAR1\x15")


def read_parquet(source: Source) -> Table:
    """A row's number, from 1, stands for its line. The file is read whole."""
    import polars as pl

    try:
        frame = pl.read_parquet(source.stream.read())
    except pl.exceptions.PolarsError as error:
        raise LineError(1, f"this is not valid Parquet ({error})") from None
    return Table(iter([(range(1, len(frame) + 1), frame.to_dict())]), frame.columns)


def filled_rows(source: Source, batch: Batch, column: str) -> Batch:
    """The rows of Parquet that have a cell in `column`, with whole numbers and dates as text."""
    import polars as pl

    cells = batch[1][column]
    if cells.dtype.is_float():  # As pandas keeps whole numbers, if some are missing.
        cells = cells.fill_nan(None)
        whole = cells.cast(pl.Int64, strict=False)
        cells = whole if whole.eq_missing(cells).all() else cells
    if cells.dtype.is_integer() or cells.dtype == pl.Date:
        cells = cells.cast(pl.String)
    source.notes["skipped as a missing cell"] += cells.null_count()
    held, columns = cells.is_not_null(), {**batch[1], column: cells}
    return (held.arg_true() + 1).to_list(), {n: x.filter(held) for n, x in columns.items()}


def read_csv(source: Source) -> Table:
    line, delimiter, names = skip_header(source)
    return Table(_batches(source, line, unnamed(delimiter), names), names, line or 1, delimiter)


def _batches(source: Source, header: int, delimiter: str, names: list[str]) -> Iterator[Batch]:
    import polars as pl

    keys = [*map(str, range(len(names))), "surplus"]
    cells, schema = pl.col(keys), dict.fromkeys(keys, pl.String)
    trimmed = cells if source.reading.keep_spaces else cells.str.strip_chars()
    # Two quotes alone are how a file of one column spells the empty string.
    filled = pl.any_horizontal(cells != "", "quotes")
    quotes = (pl.col("0") == "").alias("quotes") & (len(names) == 1)
    again = pl.all_horizontal(pl.col(key) == name for key, name in zip(keys, names, strict=False))
    footer = pl.col("0").str.contains(_FOOTERS)
    footer &= (footer.sum() == 1) & (pl.col("line") == pl.col("line").max())
    for first, block in _whole_rows(source, delimiter):
        frame = pl.read_csv(
            block.encode(), separator=delimiter, schema=schema, has_header=False, **_RAGGED
        )
        spans = 1 + pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
        offsets = (
            spans.cum_sum() - spans if '"' in block else pl.int_range(pl.len(), dtype=pl.UInt32)
        )
        frame = frame.with_columns(trimmed.fill_null(""), quotes, line=first + offsets)
        rows = frame.filter(filled).drop("quotes")
        kept = rows.filter(~again, ~footer) if header else rows
        source.notes["skipped as blank"] += len(frame) - len(rows)
        source.notes["skipped as a header or a footer"] += len(rows) - len(kept)
        _check_widths(kept, block, first, delimiter)
        yield kept["line"], dict(zip(names, kept, strict=False))


def _check_widths(rows: Any, block: str, first: int, delimiter: str) -> None:
    """A row may leave out its last cells, as spreadsheets do, but a note is no row."""
    *cells, surplus, lines = rows
    for line in lines.filter(surplus != ""):
        cause = f"this row has more than the header's {len(cells)} cells"
        raise LineError(line, f"{cause}; a cell that holds a {delimiter!r} needs quotes")
    if len(cells) > 1 and len(lines := lines.filter(cells[1] == "")):
        texts = block.split("\n")
        for line in lines:
            if delimiter not in (text := texts[line - first]) and '"' not in text:
                raise LineError(line, f"the header has {len(cells)} cells, but {text[:60]!r} has 1")


def _whole_rows(source: Source, delimiter: str) -> Iterator[Line]:
    """Blocks that cut no quoted cell, with the strict quotes that Polars needs.

    People also type `5' 11"` with no quotes around it, and a space before `"a, b"`.
    """
    mark = re.escape(delimiter)
    bare, typed = f"[^{mark}\n]", f'(?! *")[^{mark}\n]*+'
    strict = re.compile(f'(?:(?:{_QUOTED}|[^{mark}\n"]*+)[{mark}\n])*+')
    loose = f"(?: *{_QUOTED} *|{typed})"
    rows = re.compile(f"(?:(?:{loose}{mark})*+{loose}\n)*+")
    with_quote = re.compile(f'(?<!{bare})(?: *({_QUOTED}) *|{bare}*"{bare}*)')
    rest = ""
    for number, block in source.blocks():
        first, rest = number - rest.count("\n"), rest + block
        if '"' not in rest or strict.fullmatch(rest):
            block, rest = rest, ""
        else:
            end = next(rows.finditer(rest)).end()
            block, rest = rest[:end], rest[end:]
            block = with_quote.sub(lambda m: m[1] or '"' + m[0].replace('"', '""') + '"', block)
        if block:
            yield first, block
        first += block.count("\n")
        if len(rest) > MAX_LINE:
            break
    if rest:
        raise LineError(first, "this row is not valid CSV: a cell does not end where its quotes do")
