"""Which of a text file's first lines are no data: titles, a header, and a row of units.

A line is judged against those below it. It is data if it is like them. It is skipped only on
evidence: a name that is asked for or usual, letters that occur nowhere else, or a title's form.
Anything between stops the reading, and `--header` or `--noheader` settles it.
"""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Sequence

from lamfa_jax.data.reading import DELIMITERS, LABEL, LineError, folded, unnamed
from lamfa_jax.data.source import Source

HEADER_LINES = 20  # A title and the details of an export may stand above the header.
_USUAL = re.compile(
    r"(?i)(\w+_)?((seq(uence)?|trace|string|name)s?|steps|events|actions|activities)"
    r"|(text|word|value|event|action|activity|code|data|label|id)s?"
)
_PANDAS = ["", "0"]  # The header of a series with no name.
_UNIT = re.compile(r"\(.*\)|\[.*\]|-")
_RULE = re.compile(r"[-:+ ]*---[-:+ ]*")  # As Markdown and SQL shells draw below a header.
_FEW_LETTERS = 10  # With more, any word can be spelled, so spelling one says nothing.
_RARE = 0.02  # Of the lines. If more of them are odd, being odd says nothing.

_words = re.compile(r"\w+").findall

Rows = dict[int, list[str]]  # The cells of the first lines that have any.


def is_table(source: Source) -> bool:
    """Whether flags, the file's ending or a line of names above rows of cells say so."""
    now, rows = source.reading, first_rows(source)
    if now.column or now.group_by or now.delimiter:
        return True
    if source.earlier.format == "csv" and _named_line(rows, source):
        return True
    header, last, _ = _top(rows, source, table=False)
    cells = [row for line, row in rows.items() if header or line > last]
    if source.ending in (".csv", ".tsv"):  # Unless each row is a sequence, with a symbol a cell.
        ragged = len(set(map(len, cells))) > 1
        symbols = set(source.alphabet).union(*cells[1:] if ragged else ())
        listed = cells and 2 * sum(cell in symbols for cell in cells[0]) > len(cells[0])
        listed = listed or (source.earlier.format == "lines" and "," in source.alphabet)
        return not listed or max(map(len, cells)) == 1
    return len(rows) > 1 and bool(header)


def recall_table(source: Source) -> bool:
    """Takes over what flags had to say of an earlier table, if this file has its delimiter."""
    now, earlier = source.reading, source.earlier
    told = (earlier.column or "").isdigit() or earlier.delimiter not in DELIMITERS
    if earlier.format != "csv" or not told or now.format or now.delimiter:
        return False
    mark, texts = unnamed(earlier.delimiter or ""), [text for _, text in source.head()]
    inside = mark in (*source.alphabet, unnamed(earlier.separator or ""))  # It is in sequences too.
    if inside or 2 * sum(mark in text for text in texts) <= len(texts):
        return False
    header = earlier.header if now.header is None else now.header
    source.reading = dataclasses.replace(now, delimiter=earlier.delimiter, header=header)
    return True


def skip_titles(source: Source) -> bool:
    """Skips what stands above plain lines, and says whether anything did."""
    _, last, doubt = _top(rows := first_rows(source), source, table=False)
    if doubt and source.reading.header is None and not source.alphabet:  # `check` flags it.
        cause = "may be a title or a sequence; give --header to skip it, --noheader to keep it"
        text = " ".join(rows[doubt])[:60]
        raise LineError(doubt, f"{text!r} {cause}, or --delimiter=space if it heads a table")
    if source.reading.header:
        last = doubt or last or min(rows, default=0)
    texts = {line: text.strip() for line, text in source.head()[:HEADER_LINES]}
    if source.reading.header is None and not last:
        last = next((line for line in texts if texts[line] == source.earlier.title), 0)
    if titles := [texts[line] for line in texts if line <= last]:
        source.reading = dataclasses.replace(source.reading, title=titles[-1])
    source.notes["skipped as a title"] += sum(line <= last for line in rows)
    source.skip(last)
    return bool(last)


def skip_header(source: Source) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter and the names. With no header: 0, and 1, 2 and so on."""
    now, rows = source.reading, first_rows(source)
    if now.column and not _named_line(rows, source):  # A pipe may have sent only a title so far.
        rows = first_rows(source, HEADER_LINES)
    line, last, doubt = _top(rows, source, table=True)
    if now.header and not line:
        line = last = doubt or next((n for n in rows if n > last), 0)
    elif doubt:
        above = ", or --column if the header stands above it" * (doubt > min(rows))
        cause = f"may be a header or a sequence; give --header or --noheader{above}"
        raise LineError(doubt, f"{' '.join(rows[doubt])[:60]!r} {cause}")
    texts, below = dict(source.head()), [n for n in rows if n > last]
    delimiter, names = _cut(texts.get(line or min(below, default=0), ""), source)
    if not line:
        names = [str(n) for n in range(1, 1 + max((len(rows[n]) for n in below), default=1))]
    elif _are_units([rows[n] for n in below], len(names)):
        last = below.pop(0)
    if len(names) == 1 and not now.delimiter:  # What cuts a row is then its separator.
        text = "".join(texts[n] for n in below)
        if any(len(rows[n]) > 1 for n in below) or unnamed(delimiter) not in text:
            delimiter = next((name for name in ",;|" if name not in text), "tab")
    source.notes["skipped as a title or as units"] += len(rows) - len(below) - bool(line)
    source.skip(last)
    return line, delimiter, names


def first_rows(source: Source, least: int = 1) -> Rows:
    return {n: cells for n, text in source.head(least) if (cells := _cut(text, source)[1])}


def _cut(text: str, source: Source) -> tuple[str, list[str]]:
    """The delimiter that cuts a line into the most cells, and those up to the last filled one."""
    cuts, text = {}, text[: csv.field_size_limit()]
    for name in [source.reading.delimiter] if source.reading.delimiter else DELIMITERS:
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


def _top(rows: Rows, source: Source, table: bool) -> tuple[int, int, int]:
    """The header's line, the last line to skip, and a line in doubt. Each is 0 if there is none.

    A `table` is expected to have a header, so less evidence of one will do.
    """
    if source.reading.header is False:
        return 0, 0, 0
    if table and (line := _named_line(rows, source)):
        return line, line, 0
    lines, texts = list(rows), [" ".join(cells) for cells in rows.values()]
    header = last = doubt = 0
    for at, (line, text) in enumerate(zip(lines[:HEADER_LINES], texts, strict=False)):
        start = max(at + 1, min(HEADER_LINES, len(rows) // 3))  # Below any further titles.
        cells, body, widths = rows[line], texts[start:], [len(rows[n]) for n in lines[start:]]
        even = table or 2 * widths.count(len(cells)) > len(widths)
        wide = len(cells) > 1 and max(widths, default=2) > 1 and not re.search(r"\b\d", text)
        usual = any(_USUAL.fullmatch(cell) for cell in cells) and (even or len(cells) == 1)
        if cells == _PANDAS or (usual and not _recurs(text, [*body, *source.alphabet])):
            return line, line, 0
        odd = any(_is_odd(view, text, body) for view in (_words, set, lambda t: {" " in t}))
        if _is_data(text, body, source.alphabet, odd) or (header and not odd):
            break
        if wide and even and (table or (odd and not source.alphabet)):
            return line, line, 0  # No row is lost unseen, as `--column` has to name one of these.
        sure = odd and not source.alphabet  # A line that breaks the rule must not pass as a title.
        if sure and " " in text and _is_title(text, lines[at:]):
            header, last, doubt = 0, lines[at + 1] - 1, 0
        elif sure and table and not header and _is_name(text, body):
            header, last, doubt = line, line, 0
        elif (table and re.search(r"[^\W\d]", text)) or (odd and re.search(r"[^\W\d]{3}", text)):
            header, last, doubt = 0, 0, line
        if not (odd or source.alphabet):
            break
    return header, last, doubt


def _recurs(text: str, body: Sequence[str]) -> bool:
    words, seen = _words(text), set(_words(" ".join(body)))
    return 2 * sum(word in seen for word in words) > len(words)


def _is_odd(view: Callable[[str], Collection[object]], text: str, body: Sequence[str]) -> bool:
    """Whether most of a text's parts are in no line of the body, and that is rare within it."""
    lines = [set(view(line)) for line in body]
    uses = collections.Counter(part for line in lines for part in line)
    alone = sum(2 * sum(uses[part] == 1 for part in line) > len(line) for line in lines)
    new = 2 * sum(part not in uses for part in view(text)) > len(view(text))
    return new and bool(body) and alone <= _RARE * len(body)


def _is_data(text: str, body: Sequence[str], alphabet: Collection[str], odd: bool) -> bool:
    """Whether a text is made of the symbols below it, or is one code among others."""
    if _recurs(text, [*body, *alphabet]):
        return True
    if alphabet:
        return set(text) <= set(alphabet) or not set(_words(text)).isdisjoint(alphabet)
    letters = set("".join(body))
    coded = not odd and re.search(r"\d", text) and any(map(str.isalpha, letters))
    return bool(coded) or (set(text) <= letters and len(letters) <= _FEW_LETTERS)


def _is_title(text: str, lines: Sequence[int]) -> bool:
    """Whether an odd line is a comment, or above one of few blank rows."""
    gaps = [after - before > 1 for before, after in itertools.pairwise(lines)]
    set_off = gaps[0] and 2 * sum(gaps) < len(gaps)
    return set_off or text.startswith("#")


def _is_name(text: str, body: Sequence[str]) -> bool:
    """Whether a word's letters are new. Among tokens, or in capitals, it may yet be a value."""
    tokens = any(re.search(r"[^\W\d]\S* ", line) for line in body)
    return text.isidentifier() and not (tokens or text.isupper()) and _is_odd(set, text, body)


def _are_units(rows: Sequence[list[str]], width: int) -> bool:
    """Whether the first row is a ruled line, or words above numbers and alone in brackets."""

    def is_unit(cell: str, *below: str) -> bool:
        numbers = re.sub(r"\W", "", "".join(below)).isdigit()
        bracketed = _UNIT.fullmatch(cell) and not any(map(_UNIT.fullmatch, below))
        return not cell or bool(bracketed) or (numbers and not re.search(r"\b\d", cell))

    if [bool(_RULE.fullmatch("".join(row))) for row in rows[:2]] == [True, False]:
        return True
    columns = itertools.zip_longest(*rows, fillvalue="")
    return width > 1 and len(rows) > 2 and all(itertools.starmap(is_unit, columns))
