"""Which line of a CSV file names its columns, and what stands between them."""

import collections
import csv
import re
from collections.abc import Collection, Sequence

from lamfa_jax.data.reading import LABEL, LineError, folded, unnamed
from lamfa_jax.data.source import Source

HEADER_LINES = 20  # A title and the details of an export may stand above the header.
_DELIMITERS = (",", "tab", ";", "|")
_USUAL = re.compile(r"(seq(uence)?|trace|text|word|string|value|event|name|code|data|label|id)s?")
_FEW_LETTERS = 10  # With more, any word can be spelled, so spelling one says nothing.


def _cut(text: str, source: Source) -> tuple[str, list[str]]:
    """The delimiter that cuts a line into the most cells, and those up to the last filled one."""
    cuts, text = {}, text[: csv.field_size_limit()]
    for name in [source.reading.delimiter] if source.reading.delimiter else _DELIMITERS:
        cuts[name] = next(csv.reader([text], delimiter=unnamed(name), skipinitialspace=True))
    name = max(cuts, key=lambda name: len(cuts[name]))
    cells = [cell.strip() for cell in cuts[name]]
    return name, cells[: max((n for n, cell in enumerate(cells, 1) if cell), default=0)]


def _naming(source: Source, *wanted: str | None, least: int = 0) -> int:
    """The widest of the first lines that has one of these names as a cell, or 0."""
    names = {folded(name) for name in wanted if name}
    rows = {n: _cut(text, source)[1] for n, text in source.head(least)[:HEADER_LINES]}
    found = (n for n, row in rows.items() if names.intersection(map(folded, row)))
    return max(found, key=lambda n: len(rows[n]), default=0)


def find_header(source: Source) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter and the names. With no header: 0, and 1, 2 and so on."""
    now, earlier, line = source.reading, source.earlier, 0
    if now.header is not False:
        wanted = now.column, now.group_by, now.label_column, earlier.column, earlier.group_by, LABEL
        line = _naming(source, *wanted) or _naming(source, *wanted, least=HEADER_LINES)
    rows = {n: cut for n, text in source.head() if (cut := _cut(text, source))[1]}
    if not line and now.header is not False:
        line = _last_heading({n: " ".join(cells) for n, (_, cells) in rows.items()}, source)
    delimiter, names = rows.get(line) or next(iter(rows.values()), (",", [""]))
    if not line:  # Without a header, rows of unlike widths are sequences.
        alike = now.column or len({len(cells) for _, cells in rows.values()}) == 1
        names = [str(n) for n in range(1, 1 + (len(names) if alike else 1))]
    if len(names) == 1 and not now.delimiter and any(len(row) > 1 for _, row in rows.values()):
        text = "".join(text for _, text in source.head())  # What cuts its rows is their separator.
        delimiter = next((name for name in _DELIMITERS if unnamed(name) not in text), delimiter)
    return line, delimiter, names


def _last_heading(texts: dict[int, str], source: Source) -> int:
    """The last of the first lines that are unlike the rest, as a title and a header are, or 0."""
    heading, rest = 0, list(texts.values())
    for line, text in list(texts.items())[:HEADER_LINES]:
        unlike = _is_unlike(text, rest := rest[1:], source.alphabet)
        if heading and texts[heading].isidentifier():  # That may well have been the header.
            unlike = bool(unlike) and not re.search(r"\d", text)
        elif source.reading.header and not (unlike or (unlike is False and heading)):
            return line
        if unlike is None:
            cause = "may be a header or a sequence; give --header or --noheader"
            raise LineError(line, f"{text[:60]!r} {cause}")
        if not unlike or len(rest) < 2 or _USUAL.fullmatch(folded(text)):
            return line if unlike else heading
        heading = line
    return heading


def _is_unlike(text: str, rest: Sequence[str], alphabet: Collection[str]) -> bool | None:
    """Whether a text's words, letters or kinds of character are new; None if that is unclear."""
    words = re.findall(r"\w+", text)
    uses = collections.Counter(re.findall(r"\w+", " ".join([*rest, *alphabet])))
    letters, seen, known = set("".join(words)), set("".join(uses)), sum(w in uses for w in words)
    if 2 * known > len(words) or not re.search(r"[^\W\d]|^0$", text):  # pandas may write 0.
        return False
    if _USUAL.fullmatch(folded(text)):
        return True
    if any(len(symbol) > 1 for symbol in alphabet) or uses.total() > max(len(rest), 2 * len(uses)):
        return None if known else True
    if letters <= seen and (alphabet or len(seen) <= _FEW_LETTERS):
        return False
    if (new := _kinds(text) not in map(_kinds, rest)) or not "".join(words).isalpha():
        return new
    return 2 * len(letters & seen) <= len(letters) or None


def _kinds(text: str) -> set[str]:
    return {"0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text}


def is_table(source: Source) -> bool:
    """Whether a flag says so, or an early line has names, and the lines below it have cells."""
    now, earlier = source.reading, source.earlier
    if now.column or now.group_by or now.delimiter or now.header is not None:
        return True
    texts = [text for _, text in source.head()]
    for at, text in enumerate(texts[:-1][:HEADER_LINES]):
        (delimiter, names), below = _cut(text, source), texts[at + 1 :]
        even = all(unnamed(delimiter) in row for row in below) if len(names) > 1 else at == 0
        usual = any(_USUAL.fullmatch(folded(name)) for name in names)
        figures = len(names) > 1 and not at and all(re.search(r"\d", row) for row in below)
        if even and (usual or figures) and not re.search(r"\b\d", text):
            return all(_is_unlike(name, below, source.alphabet) for name in names if name)
    return earlier.format == "csv" and bool(_naming(source, earlier.column, earlier.group_by))
