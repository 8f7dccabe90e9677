"""PAutomaC and Abbadingo files: a header `strings symbols`, then rows that give their length."""

import itertools
import re
from collections.abc import Iterable, Iterator

from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reading import Cell

_HEADER = re.compile(r"\s*([0-9]{1,18})\s+[0-9]{1,18}\s*")
_LABELS = ("1", "0", "-1")
_ROWS = {"pautomac": "length s1 s2 ...", "abbadingo": "label length s1 s2 ..."}
_TELLING_ROWS = 100
_OTHERWISE = "if each line is just a sequence, give --format=lines"


def counted_format(lines: Iterator[tuple[int, str]]) -> str | None:
    """Which of the two formats most of these non-blank lines keep to, if either."""
    first = next(lines, None)
    if first is None or not _HEADER.fullmatch(first[1]):
        return None
    rows = [text.split() for _, text in itertools.islice(lines, _TELLING_ROWS)]
    fits = {name: sum(_is_row(row, name == "abbadingo") for row in rows) for name in _ROWS}
    best = max(fits, key=fits.__getitem__)
    if fits[best] <= len(rows) / 2:
        return None
    if len(set(fits.values())) == 1:
        raise LineError(first[0], "this could head a pautomac or an abbadingo file; give --format")
    return best


def read_counted(lines: Iterable[tuple[int, str]], name: str) -> Iterator[Cell]:
    """The rows of a file in the format `name`, given its non-blank lines."""
    rows, labelled = iter(lines), name == "abbadingo"
    first, text = next(rows, (1, "0 0"))
    header = _HEADER.fullmatch(text)
    if not header:
        raise LineError(first, f"{name} files start with `strings symbols`, not {text[:60]!r}")
    count = 0
    for line, text in rows:
        row = text.split()
        if not _is_row(row, labelled):
            raise LineError(
                line, f"{text[:60]!r} is not `{_ROWS[name]}`, as {name} rows are; {_OTHERWISE}"
            )
        count += 1
        yield Cell(line, tuple(row[1 + labelled :]), row[0] if labelled else None)
    if count != int(header[1]):
        raise LineError(
            first,
            f"the {name} header announces {int(header[1]):,} strings, but {count:,} follow; "
            f"mend the header or, {_OTHERWISE}",
        )


def _is_row(row: list[str], labelled: bool) -> bool:
    if labelled:
        return len(row) > 1 and row[0] in _LABELS and row[1] == str(len(row) - 2)
    return row[0] == str(len(row) - 1)
