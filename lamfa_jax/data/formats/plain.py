"""One sequence a line, with or without a label after it."""

import re
from collections.abc import Iterator

from lamfa_jax.data.labels import ACCEPTED, NEEDS_LABELS, REJECTED, plain_label
from lamfa_jax.data.reading import LABEL, SEQUENCE, Batch, LineError, Table
from lamfa_jax.data.source import Source

# The label follows the last colon, or else the line's only tab, comma or semicolon. A space will
# do before the line's only True or False.
_LABELLED = re.compile(
    r"(.*(?=:)|[^\t]*(?=\t)|[^,]*(?=,)|[^;]*(?=;)|(?:(?!True|False).)*(?= (?:True|False)\s*$))"
    r"(.)([^:\t,;]*)\s*"
)


def read_lines(source: Source) -> Table:
    parts = source.lines(source.reading.keep_spaces)
    return Table((list(part), {SEQUENCE: _trimmed(source, [*part.values()])}) for part in parts)


def _trimmed(source: Source, texts: list[str]) -> list[str]:
    kept = texts if source.reading.keep_spaces else [text.strip() for text in texts]
    source.notes["with spaces dropped around"] += sum(map(str.__ne__, kept, texts))
    return kept


def is_labelled(source: Source) -> bool:
    """Whether each line ends in a label. Numbers, as in `12:1`, may as well be symbols."""
    head, wanted = source.head(), source.reading.accept_label
    rows = [row for _, text in head if (row := _LABELLED.fullmatch(text))]
    labels = ACCEPTED | REJECTED | {plain_label(wanted or "1")}
    ends = [plain_label(row[3]) for row in rows]
    if len(rows) < max(len(head), 1) or {row[1] for row in rows} <= labels:
        return False
    usual = 2 * sum(end in labels and end.isalpha() for end in ends) > len(ends)
    two_words = len(set(ends)) == 2 and rows[0][2] == ":" and all(map(str.isalpha, ends))
    if not (usual or two_words or labels.issuperset(ends)):
        return False
    if source.earlier.format == "lines" and not usual:
        return False
    if source.alphabet:  # They are symbols if the automaton knows them, and what stands before.
        known = set(source.alphabet)
        spelt = all(row[3].strip() in known or known.issuperset(row[3]) for row in rows)
        return not spelt or (rows[0][2] == ":" and ":" not in known)
    if not (usual or wanted):
        cause = "may end in a label or in a symbol; give --format=labelled or --format=lines"
        raise LineError(head[0][0], f"{head[0][1][:60]!r} {cause}")
    return True


def read_labelled(source: Source) -> Table:
    def batches() -> Iterator[Batch]:
        for part in source.lines():
            texts, labels = [], []
            for line, text in part.items():
                if not (row := _LABELLED.fullmatch(text)):
                    raise LineError(line, f"{text[:60]!r} has no label; {NEEDS_LABELS}")
                texts.append(row[1])
                labels.append(row[3])
            yield list(part), {SEQUENCE: _trimmed(source, texts), LABEL: labels}

    return Table(batches())
