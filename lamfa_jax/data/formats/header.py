"""Whether a text file is a table, which line names its columns, and what stands between them."""

import collections
import csv
import re
from collections.abc import Collection, Sequence

from lamfa_jax.data.reading import LABEL, LineError, folded, unnamed
from lamfa_jax.data.source import Source

HEADER_LINES = 20  # A title and the details of an export may stand above the header.
_DELIMITERS = ("tab", ";", ",", "|")
_USUAL = re.compile(r"(seq(uence)?|trace|text|word|string|value|event|name|code|data|label|id)s?")
_PANDAS = ["", "0"]  # The header of a series with no name.
_FEW_LETTERS = 10  # With more, any word can be spelled, so spelling one says nothing.

Rows = dict[int, list[str]]  # The cells of the first lines that have any.


def is_table(source: Source) -> bool:
    """Whether flags, the file's ending or a line of names above rows of cells say so."""
    now, rows = source.reading, _rows(source)
    if now.column or now.group_by or now.delimiter or now.header is not None:
        return True
    if source.earlier.format == "csv" and _named_line(rows, source):
        return True
    cells = list(rows.values())
    if source.ending in (".csv", ".tsv"):  # Unless each row is a sequence, with a symbol a cell.
        ragged = len(set(map(len, cells))) > 1
        symbols = set(source.alphabet).union(*cells[1:] if ragged else ())
        listed = cells and 2 * sum(cell in symbols for cell in cells[0]) > len(cells[0])
        return not listed or max(map(len, cells)) == 1
    if _has_names(cells, source.alphabet):
        return True
    if _has_names([" ".join(row).split() for row in cells], source.alphabet):
        cause = "this may be a table with spaces between cells; give --delimiter=space"
        raise LineError(min(rows), f"{cause} or --format=lines")
    return False


def _has_names(rows: list[list[str]], alphabet: Collection[str]) -> bool:
    """Whether the first row that is as wide as most, and has no figures, is all new words."""
    for at, names in enumerate(rows[:-1][:HEADER_LINES]):
        below = [" ".join(row) for row in rows[at + 1 :]]
        usual = any(_USUAL.fullmatch(folded(name)) for name in names)
        even = 2 * sum(len(row) == len(names) for row in rows[at + 1 :]) > len(below)
        if even and (usual or len(names) > 1) and not re.search(r"\b\d", " ".join(names)):
            return all(_is_heading(name, below, alphabet) for name in names if name)
    return False


def find_header(source: Source) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter and the names. With no header: 0, and 1, 2 and so on."""
    rows, line = _rows(source), 0
    if source.reading.column and not _named_line(rows, source):  # A pipe may have sent a title.
        rows = _rows(source, HEADER_LINES)
    if source.reading.header is not False:
        line = _named_line(rows, source) or _last_heading(rows, source)
    texts = dict(source.head())
    delimiter, names = _cut(texts.get(line or min(rows, default=0), ""), source)
    if not line:
        names = [str(n) for n in range(1, 1 + max(map(len, rows.values()), default=1))]
    if len(names) == 1 and not source.reading.delimiter:  # What cuts a row is then its separator.
        text = "".join(texts.values())
        if any(len(row) > 1 for row in rows.values()) or unnamed(delimiter) not in text:
            delimiter = next((name for name in ",;|" if name not in text), "tab")
    return line, delimiter, names


def _rows(source: Source, least: int = 1) -> Rows:
    return {n: cells for n, text in source.head(least) if (cells := _cut(text, source)[1])}


def _cut(text: str, source: Source) -> tuple[str, list[str]]:
    """The delimiter that cuts a line into the most cells, and those up to the last filled one."""
    cuts, text = {}, text[: csv.field_size_limit()]
    for name in [source.reading.delimiter] if source.reading.delimiter else _DELIMITERS:
        cuts[name] = next(csv.reader([text], delimiter=unnamed(name), skipinitialspace=True), [])
    name = max(cuts, key=lambda name: len(cuts[name]))
    cells = [cell.strip() for cell in cuts[name]]
    return name, cells[: max((n for n, cell in enumerate(cells, 1) if cell), default=0)]


def _named_line(rows: Rows, source: Source) -> int:
    """The widest early line with a name that is asked for, or 0. A number may be a mere value."""
    now, earlier = source.reading, source.earlier
    asked = now.column, now.group_by, now.label_column, earlier.column, earlier.group_by, LABEL
    names = {folded(name) for name in asked if name and not name.isdigit()}
    found = [line for line in list(rows)[:HEADER_LINES] if names & set(map(folded, rows[line]))]
    return max(found, key=lambda line: len(rows[line]), default=0)


def _last_heading(rows: Rows, source: Source) -> int:
    """The last of the first lines that are unlike the rest, as a title and a header are, or 0."""
    texts = [" ".join(cells) for cells in rows.values()]
    header, name, doubts = 0, "", list[int]()
    for at, (line, text) in enumerate(zip(rows, texts[:HEADER_LINES], strict=False)):
        heading = _is_heading(text, texts[at + 1 :], source.alphabet)
        if (heading and _USUAL.fullmatch(folded(text))) or rows[line] == _PANDAS:
            return line
        dated = at == 0 and re.search(r"\d", text) and _USUAL.fullmatch(folded("".join(texts[1:2])))
        if (heading is False and not dated) or (at and at == len(texts) - 1):
            break
        # Only the details of an export, which have figures, may be in doubt above a header.
        if heading and all(re.search(r"\d", " ".join(rows[n])) for n in doubts):
            header, name, doubts = line, text, []
        else:
            doubts.append(line)
    doubt = 0 if name.isidentifier() else min(doubts, default=0)
    if source.reading.header:
        return doubt or header or min(rows, default=0)
    if doubt and len(rows[doubt]) == 1:
        cause = "may be a header or a sequence; give --header or --noheader"
        raise LineError(doubt, f"{rows[doubt][0][:60]!r} {cause}")
    return doubt or header


def _is_heading(text: str, rest: Sequence[str], alphabet: Collection[str]) -> bool | None:
    """Whether a text's words, letters or kinds of character are new; None if that is unclear."""
    words = re.findall(r"\w+", text)
    uses = collections.Counter(re.findall(r"\w+", " ".join([*rest, *alphabet])))
    letters, seen, known = set("".join(words)), set("".join(uses)), sum(w in uses for w in words)
    if 2 * known > len(words) or not re.search(r"[^\W\d]", text):
        return False
    if _USUAL.fullmatch(folded(text)):
        return True
    if alphabet:  # A line that breaks the rule must not pass as a header.
        return False if known or set(text) <= set(alphabet) else None
    if uses.total() > max(len(rest), 2 * len(uses)):  # The rest are tokens.
        return None if known else True
    if letters <= seen and len(seen) <= _FEW_LETTERS:
        return False
    if _kinds(text) not in map(_kinds, rest[len(rest) // 4 :]):  # Below any further headings.
        return None if re.search(r"\d", text) else True
    few = len(seen) <= _FEW_LETTERS and len("".join(rest)) > 3 * len(seen)
    return "".join(words).isalpha() and ((few and 2 * len(letters & seen) <= len(letters)) or None)


def _kinds(text: str) -> set[str]:
    return {"0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text}
