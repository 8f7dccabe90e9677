"""A user's accepted and rejected sequences, gathered from a file or a list."""

import collections
import dataclasses
import itertools
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lamfa_jax.automata.table import Word
from lamfa_jax.data import sequences
from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reader import NEEDS_LABELS, open_reader
from lamfa_jax.data.reading import Reading, Record
from lamfa_jax.data.sequences import ACCEPTED, REJECTED, plain_label

_MINUS_ONE = "-1"


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Examples:
    """A user's distinct words, whether each is accepted, and what the user should know."""

    name: str
    labels: Mapping[Word, bool]
    reading: Reading | None = None  # With everything that was worked out filled in.
    description: str = ""  # How the file was read.
    meaning: str = ""  # How its labels were read.
    warnings: tuple[str, ...] = ()


def read_examples(path: str | os.PathLike[str], reading: Reading) -> Examples:
    """Reads a labelled file whole, as `open_reader` does."""
    with open_reader(path, reading, labelled=True) as reader:
        records, found = list(sequences.bounded(reader)), reader.reading
        if not records:
            raise ValueError(f"{reader.name} holds no sequence ({reader.describe()})")
        if records[0].label is None:
            raise ValueError(f"{reader.name} has no labels ({reader.describe()}); {NEEDS_LABELS}")
        meanings = _meanings(records, found)
    pairs = list(_labelled(records, meanings))
    meaning = _describe(meanings, pairs)
    labels, warnings = _by_majority(pairs, f"{reader.name} ({meaning})")
    return Examples(
        name=reader.name,
        labels=labels,
        reading=found,
        description=reader.describe(),
        meaning=meaning,
        warnings=(*warnings, *sequences.spelling_warnings(labels)),
    )


def listed_examples(listed: Any) -> Examples:
    """Takes (sequence, label) pairs, or a dict of them. A label is a bool, 0 or 1."""
    if isinstance(listed, bytes) or not isinstance(listed, Iterable):
        raise ValueError(
            f"data must be a file's path or a list of (sequence, label), not {listed!r:.60}"
        )
    items = listed.items() if isinstance(listed, Mapping) else listed
    try:
        records = sequences.bounded(itertools.starmap(_as_record, enumerate(items, 1)))
        pairs = [(record.word, record.label == "1") for record in records]
    except LineError as error:
        raise ValueError(f"data, {str(error).replace('line', 'pair', 1)}") from None
    labels, warnings = _by_majority(pairs, "data")
    return Examples(name="data", labels=labels, warnings=warnings)


def _as_record(number: int, item: Any) -> Record:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise LineError(number, f"expected (sequence, label), not {item!r:.60}")
    word, label = item
    if not isinstance(label, numbers.Real | np.bool_) or label not in (0, 1):
        raise LineError(number, f"a label is True, False, 1 or 0, not {label!r:.60}")
    return Record(number, sequences.as_word(word, number), "1" if label else "0")


def _meanings(records: Iterable[Record], reading: Reading) -> dict[str, bool | None]:
    """Whether each label, as written, accepts. None stands for "not labelled"."""
    first_lines: dict[str, int] = {}
    for record in records:
        first_lines.setdefault(record.label or "", record.line)
    plain = {label: plain_label(label) for label in first_lines}
    wanted = None if reading.accept_label is None else plain_label(reading.accept_label)
    # -1 rejects beside 1 alone. Beside both 1 and 0, it is Abbadingo's "not labelled".
    three_valued = reading.format == "abbadingo" or {"0", "1"} <= set(plain.values())
    meanings: dict[str, bool | None] = {}
    for label, name in plain.items():
        if name != wanted and (not name or (name == _MINUS_ONE and three_valued)):
            meanings[label] = None
        elif wanted is not None:
            meanings[label] = name == wanted
        elif name in ACCEPTED | REJECTED | {_MINUS_ONE}:
            meanings[label] = name in ACCEPTED
        else:
            raise LineError(
                first_lines[label],
                f"the label {label[:60]!r} is not 1, 0, true, false or the like; "
                "name the label that accepts with --accept_label",
            )
    return meanings


def _labelled(
    records: list[Record], meanings: Mapping[str, bool | None]
) -> Iterator[tuple[Word, bool | None]]:
    """Each sequence. A log's group is accepted if all of its labelled rows are."""
    events: dict[str, list[str]] = collections.defaultdict(list)
    votes: dict[str, set[bool | None]] = collections.defaultdict(set)
    for _, word, label, group in records:
        if group is None:
            yield word, meanings[label or ""]
        else:
            events[group] += word
            votes[group].add(meanings[label or ""])
    for group, steps in events.items():
        yield tuple(steps), None if votes[group] == {None} else False not in votes[group]


def _describe(meanings: Mapping[str, bool | None], pairs: list[tuple[Word, bool | None]]) -> str:
    counts = collections.Counter(label for _, label in pairs)
    parts = []
    for meaning, title in ((True, "accepted"), (False, "rejected"), (None, "skipped, unlabelled")):
        names = sorted({plain_label(label) for label in meanings if meanings[label] is meaning})
        shown = " or ".join(f"{name:.20}" or "empty" for name in names[:3])
        if counts[meaning]:
            parts.append(f"{counts[meaning]:,} {title}: {shown}{' ...' * (len(names) > 3)}")
    return "; ".join(parts)


def _by_majority(
    pairs: Iterable[tuple[Word, bool | None]], source: str
) -> tuple[dict[Word, bool], tuple[str, ...]]:
    """One label for each distinct word, and a warning if some had both."""
    counts = collections.Counter(pairs)
    margins = {
        word: counts[word, True] - counts[word, False]
        for word, label in counts
        if label is not None
    }
    labels = {word: margin > 0 for word, margin in margins.items() if margin}
    warnings = []
    if torn := [word for word in margins if counts[word, True] and counts[word, False]]:
        warnings.append(
            f"sequences with both labels: {len(torn):,}, such as {list(torn[0])!r:.60}; "
            "each takes the commoner one, and a tie is left out"
        )
    for label, title in ((True, "accepted"), (False, "rejected")):
        if label not in labels.values():
            cause = f"{source} has no {title} sequence, and an acceptor needs both kinds"
            raise ValueError("; ".join([cause, *warnings]))
    return labels, tuple(warnings)
