"""PAutomaC and Abbadingo files: a header `strings symbols`, then rows that give their length.

FlexFringe extends Abbadingo: any word may be a label, `:attributes` may follow the header's
numbers, the length and a symbol, and `/data` may follow a symbol. Both of those are dropped.
"""

import re
import sys
from collections.abc import Iterator

from lamfa_jax.data.reading import LABEL, SEQUENCE, Batch, LineError, Table
from lamfa_jax.data.source import Source

_HEADER = re.compile(r"\s*([0-9]{1,18})(?::\S*)?\s+[0-9]{1,18}(?::\S*)?\s*")
_EXTRAS = re.compile(r"(?<=[^\s:/])[:/]\S*")
_OTHERWISE = "if each line is just a sequence, give --format=lines"


def _row(text: str, labelled: bool) -> list[str] | None:
    """The label if any, the length and the symbols; None if the length is wrong."""
    row = (_EXTRAS.sub("", text) if labelled else text).split()
    return row if row[labelled : labelled + 1] == [str(len(row) - 1 - labelled)] else None


def fits(labelled: bool, source: Source) -> bool:
    """Whether most rows give their length: after a label in Abbadingo, and first in PAutomaC."""
    header = any(_HEADER.fullmatch(text) for _, text in source.head()[:1])
    if not header or source.earlier.format == "lines":
        return False
    (line, _), *rows = source.head(least=100)
    ours, theirs = (sum(bool(_row(text, x)) for _, text in rows) for x in (labelled, not labelled))
    if ours == theirs > len(rows) / 2:
        raise LineError(line, "this could head a pautomac or an abbadingo file; give --format")
    return ours > max(theirs, len(rows) / 2)


def read(labelled: bool, source: Source) -> Table:
    return Table(_batches(labelled, source))


def _batches(labelled: bool, source: Source) -> Iterator[Batch]:
    name = "abbadingo" if labelled else "pautomac"
    first, text = next(iter(source.head()), (1, "0 0"))
    if not (header := _HEADER.fullmatch(text)):
        raise LineError(first, f"{name} files start with `strings symbols`, not {text[:60]!r}")
    source.skip(first)
    count = 0
    for lines in source.lines():
        words, labels = [], []
        for line, text in lines.items():
            if not (row := _row(text, labelled)):
                form = "label " * labelled + "length s1 s2 ..."
                raise LineError(line, f"{text[:60]!r} is not `{form}`, as in {name}; {_OTHERWISE}")
            # A tuple is a finished word. Only what is not ASCII may need another form of Unicode.
            symbols = row[1 + labelled :]
            words.append(tuple(map(sys.intern, symbols)) if text.isascii() else symbols)
            labels.append(row[0] if labelled else None)
            if labelled and _EXTRAS.search(text):
                source.notes["without :attributes and /data"] += 1
        count += len(words)
        yield list(lines), {SEQUENCE: words, LABEL: labels}
    if count != int(header[1]):
        cause = f"the {name} header announces {int(header[1]):,} strings, but {count:,} follow"
        raise LineError(first, f"{cause}; mend the header or, {_OTHERWISE}")
