"""CSV and Parquet, through Polars, which is imported only for such files.

DuckDB, Polars and CleverCSV each start in about 0.13 s, and none finds a header below a title
that a spreadsheet has padded with commas. DuckDB's sniffer also takes apostrophes for quotes and
a ragged table for one column, in silence, and it gives no line numbers. CleverCSV has neither
Parquet nor dates. Polars has both, guesses nothing, and reads a block at a time.
"""

import collections
import csv
import io
import re
from collections.abc import Iterator

from lamfa_jax.data.formats.header import find_header
from lamfa_jax.data.reading import Batch, LineError, Table, unnamed
from lamfa_jax.data.source import Line, Source


def is_parquet(source: Source) -> bool:
    return source.start == b"PAR1" and source.stream.peek(1).startswith(b"\x15")


def read_parquet(source: Source) -> Table:
    """A row's number, from 1, stands for its line. The file is read whole."""
    import polars as pl

    try:
        frame = pl.read_parquet(io.BytesIO(source.start + source.stream.read()))
    except pl.exceptions.PolarsError as error:
        raise LineError(1, f"this is not valid Parquet ({error})") from None
    return Table(iter([(range(1, len(frame) + 1), frame.to_dict())]), frame.columns)


def read_csv(source: Source) -> Table:
    line, delimiter, names = find_header(source)
    return Table(_batches(source, line, unnamed(delimiter), names), names, line or 1, delimiter)


def _batches(source: Source, header: int, delimiter: str, names: list[str]) -> Iterator[Batch]:
    import polars as pl

    schema = {str(index): pl.String for index in range(len(names))}
    cells, keep_spaces = pl.col(list(schema)), source.reading.keep_spaces
    row_marks = (delimiter * (len(names) - 1) + "\n").encode()
    other_bytes = bytes(set(range(256)) - set(row_marks + delimiter.encode() + b'"'))
    blocks = source.blocks()
    for first, block in blocks:
        if first <= header:
            *above, block = block.split("\n", header + 1 - first)
            source.notes["skipped above the header"] += sum(map(bool, above[:-1]))
            first += len(above)
        data, count = block.encode(), block.count("\n")
        if count and delimiter.isascii() and data.translate(None, other_bytes) == row_marks * count:
            frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
            frame = frame.fill_null("").with_row_index("line", first)
            frame = frame.filter(pl.any_horizontal(cells.str.strip_chars() != ""))
        else:
            rows = _typed_rows(first, block, blocks, delimiter, len(names), keep_spaces)
            columns = list(zip(*rows, strict=True)) or None
            frame = pl.DataFrame(columns, {"line": pl.UInt32, **schema}, orient="col")
        source.notes["skipped as blank"] += max(count - len(frame), 0)
        frame = frame if keep_spaces else frame.with_columns(cells.str.strip_chars())
        again = pl.all_horizontal(pl.col(key) == n for key, n in zip(schema, names, strict=True))
        kept = frame.filter(~again) if header else frame
        source.notes["skipped as repeating the header"] += len(frame) - len(kept)
        yield kept["line"], dict(zip(names, kept.drop("line"), strict=True))


def _typed_rows(
    first: int, block: str, blocks: Iterator[Line], delimiter: str, width: int, keep_spaces: bool
) -> Iterator[list[int | str]]:
    """Line and cells of each row in a block with quotes or uneven rows, less the blank ones.

    Polars takes quotes only as RFC 4180 has them, and pads a short row. People also type
    `5' 11"` and `1, "a, b"`, which the `csv` module reads as they are meant.
    """
    waiting, latest = collections.deque(io.StringIO(block)), ""
    after_quote = re.compile(f'" +(?=[{re.escape(delimiter)}\n])')

    def texts() -> Iterator[str]:
        nonlocal latest, waiting  # A quoted cell may go on in the next block.
        while waiting := waiting or collections.deque(io.StringIO(next(blocks, (0, ""))[1])):
            latest = waiting.popleft()
            yield latest if keep_spaces or '" ' not in latest else after_quote.sub('"', latest)

    rows = csv.reader(texts(), delimiter=delimiter, skipinitialspace=not keep_spaces, strict=True)
    while waiting:
        line = first + rows.line_num
        try:
            row = next(rows)
        except csv.Error as error:
            raise LineError(line, f"this row is not valid CSV ({error}); see its quotes") from None
        # Two quotes alone are how a file of one column spells the empty string.
        if "".join(row).strip() or latest.strip() == '""':
            if len(row) < width or "".join(row[width:]).strip():
                cause = f"the header has {width} cells, but this row has {len(row)}: {row!r:.60}"
                advice = f"; a cell that holds a {delimiter!r} needs quotes"
                raise LineError(line, cause + advice * (len(row) > width))
            yield [line, *row[:width]]
