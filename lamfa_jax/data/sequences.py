"""A user's sequences, labelled or not, gathered from a file or a list within stated limits."""

import array
import collections
import dataclasses
import itertools
import numbers
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from lamfa_jax.automata.table import Word
from lamfa_jax.data.labels import NEEDS_LABELS, meanings, plain_label
from lamfa_jax.data.reader import Row, open_reader
from lamfa_jax.data.reading import LineError, Reading
from lamfa_jax.data.symbols import as_symbol

MAX_SEQUENCES = 2_000_000
MAX_SYMBOLS = 20_000_000
MAX_ALPHABET = 1_000

_NEARLY_ALL = 0.9
_EVENT_NAMES = 0.02  # A column with a lower share of distinct values may hold a log's events.
_MISSING = object()  # An empty cell of a column, which is skipped as a blank line is.

Flags = Reading | Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True, repr=False)
class _Data:
    name: str
    reading: Reading | None = None  # With everything that was worked out filled in.
    description: str = "a list"  # How the file was read.
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Sequences(_Data):
    """The accepted words, repeats kept, for a language model."""

    words: tuple[Word, ...]
    lines: Sequence[int] = ()  # Where each starts in its file or list, from 1.
    characters: bool = False  # They are texts, and not lists of events.
    labels: str | None = None  # Which rows of a labelled file these are.

    def without_empty(self) -> "Sequences":
        lines = array.array("q", itertools.compress(self.lines, self.words))
        return dataclasses.replace(self, words=tuple(filter(None, self.words)), lines=lines)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Examples(_Data):
    """The distinct words, and whether each is accepted, for an acceptor."""

    labels: Mapping[Word, bool]
    meaning: str = ""  # How the file's labels were read.


def _read(
    data: Any, reading: Flags, lines: MutableSequence[int], labelled: bool = False, **known: Any
) -> tuple[_Data, list[Word], list[bool | None], dict[str, bool | None]]:
    """The words of a file or a list, whether each is accepted, and what any labels mean.

    A log's group is accepted if all of its labelled rows are. `lines` gains each word's number.
    """
    if isinstance(data, str | os.PathLike):
        with open_reader(data, Reading.of(reading), labelled=labelled, **known) as reader:
            words, verdicts, meaning, alphabet = _gather(reader.sequences(), reader.reading, lines)
        warnings = tuple(_spelling_warnings(alphabet))
        about = _Data(reader.name, reader.reading, reader.describe(), warnings)
        return about, words, verdicts, meaning
    if reading is not None:
        raise ValueError("reading applies only if data is the path of a file")
    items = data.items() if labelled and isinstance(data, Mapping) else data
    if isinstance(items, bytes | dict) or not isinstance(items, Iterable):
        kind = "(sequence, label)" if labelled else "sequences"
        raise ValueError(f"data must be a file's path or a list of {kind}, not {data!r:.60}")
    rows = (_listed(n, item, labelled) for n, item in enumerate(items, 1) if item is not _MISSING)
    try:
        return _Data("data"), *_gather(rows, Reading(), lines)[:3]
    except LineError as error:
        unit = "pair" if labelled else "sequence"
        raise ValueError(f"data, {str(error).replace('line', unit, 1)}") from None


def _listed(number: int, item: Any, labelled: bool) -> Row:
    """A string is read as characters. A label is a bool, 0 or 1."""
    try:
        if labelled and not (isinstance(item, tuple | list) and len(item) == 2):
            raise ValueError(f"expected (sequence, label), not {item!r:.60}")
        word, label = item if labelled else (item, True)
        if not isinstance(label, numbers.Real | np.bool_) or label not in (0, 1):
            raise ValueError(f"a label is True, False, 1 or 0, not {label!r:.60}")
        if isinstance(word, bytes | dict | set) or not isinstance(word, Iterable):
            raise ValueError(f"expected a string or a list of symbols, not {word!r:.60}")
        return number, tuple(map(as_symbol, word)), ("1" if label else "0",) if labelled else ()
    except ValueError as error:
        raise LineError(number, str(error)) from None


def _gather(
    rows: Iterable[Row], reading: Reading, lines: MutableSequence[int]
) -> tuple[list[Word], list[Any], Any, list[str]]:
    """Words, their verdicts, what the labels mean, and the symbols. Equal words are one."""
    alphabet: set[str] = set()
    distinct: dict[Word, Word] = {}
    words, labels, first_lines, size = [], [], {}, 0  # type: ignore[var-annotated]
    for line, word, written in rows:
        alphabet.update(word)
        lines.append(line)
        words.append(distinct.setdefault(word, word))
        labels.append(written and tuple(map(plain_label, written)))
        for label in labels[-1]:
            first_lines.setdefault(label, line)
        if len(alphabet) > MAX_ALPHABET:
            raise LineError(
                line,
                f"the alphabet passes the limit of {MAX_ALPHABET:,} symbols at "
                f"{list(word)!r:.60}; take ids and times out of the symbols, "
                "or read characters with --separator=none",
            )
        if (size := size + len(word)) > MAX_SYMBOLS or len(words) > MAX_SEQUENCES:
            raise LineError(
                line,
                f"the data passes the limit of {MAX_SEQUENCES:,} sequences or {MAX_SYMBOLS:,} "
                "symbols in all; train on a sample of it",
            )
    meaning = meanings(first_lines, reading) if any(first_lines) else {}
    votes = {written: set(map(meaning.get, written)) - {None} for written in set(labels)}
    verdicts = {written: all(cast) if cast else None for written, cast in votes.items()}
    return words, list(map(verdicts.get, labels)), meaning, sorted(alphabet)


def read_sequences(source: Any, reading: Flags = None, **known: Any) -> Sequences:
    """A list, or a whole file as `open_reader` reads it, less what is not labelled as accepted."""
    lines, source = array.array("q"), _cells(source)
    data, found, verdicts, meaning = _read(source, reading, lines, **known)
    words, labels = tuple(itertools.compress(found, verdicts) if meaning else found), None
    if data.reading and data.reading.accept_label is not None and not meaning and words:
        raise ValueError(f"--accept_label needs labels, but {data.name} has no --label_column")
    if found and not words:
        raise ValueError(
            f"no sequence of {data.name} is labelled as accepted; name the label to train on "
            "with --accept_label, or ignore the labels with --label_column="
        )
    if not any(words):
        raise ValueError(f"{data.name} holds no non-empty sequence ({data.description})")
    if meaning:
        labels = (
            f"only accepted sequences are learned from: the {len(words):,} labelled "
            f"{_named(meaning, True)}, and not the other {len(found) - len(words):,}"
        )
    warnings = (*_log_warnings(words, data.reading), *data.warnings) if data.reading else ()
    if data.reading:
        characters = data.reading.separator in ("none", "") and not data.reading.group_by
    else:
        characters = all(isinstance(cell, str) or cell is _MISSING for cell in source)
    lines = array.array("q", itertools.compress(lines, verdicts)) if meaning else lines
    about = data.name, data.reading, data.description, warnings
    return Sequences(*about, words=words, lines=lines, characters=characters, labels=labels)


def _cells(source: Any) -> Any:
    """A path as it is, and else a list. In a column, a whole number is its digits."""
    if hasattr(source, "columns"):
        raise ValueError("data must be one column of a table, as in frame['code']")
    if not hasattr(source, "to_list"):
        return (
            list(itertools.islice(source, MAX_SEQUENCES + 1))
            if isinstance(source, Iterator)
            else source
        )
    if hasattr(source, "isna"):  # pandas, or else Polars.
        missing = source.isna()
    else:
        missing = (source.fill_nan(None) if source.dtype.is_float() else source).is_null()
    return [
        _MISSING if absent else as_symbol(cell) if isinstance(cell, numbers.Real) else cell
        for cell, absent in zip(source.to_list(), missing, strict=True)
    ]


def read_examples(source: Any, reading: Flags = None) -> Examples:
    """A labelled file, whole, or (sequence, label) pairs, or a dict of them."""
    data, words, verdicts, meaning = _read(source, reading, array.array("q"), labelled=True)
    if not meaning:
        lack = "has no labels" if words else "holds no sequence"
        raise ValueError(f"{data.name} {lack} ({data.description}); {NEEDS_LABELS}")
    counts = collections.Counter(verdicts)
    titles = {True: "accepted", False: "rejected", None: "skipped, unlabelled"}
    told = "; ".join(
        f"{counts[x]:,} {titles[x]}: {_named(meaning, x)}" for x in titles if counts[x]
    )
    labels, warnings = _by_majority(zip(words, verdicts, strict=True), f"{data.name} ({told})")
    warnings += data.warnings
    return Examples(
        data.name, data.reading, data.description, warnings, labels=labels, meaning=told
    )


def _named(meaning: Mapping[str, bool | None], verdict: bool | None) -> str:
    names = sorted(label[:20] or "empty" for label in meaning if meaning[label] is verdict)
    return " or ".join(names[:3]) + " ..." * (len(names) > 3)


def _by_majority(
    pairs: Iterable[tuple[Word, bool | None]], source: str
) -> tuple[dict[Word, bool], tuple[str, ...]]:
    """One label for each distinct word, and a warning if some had both."""
    counts = collections.Counter(pair for pair in pairs if pair[1] is not None)
    margins = {word: counts[word, True] - counts[word, False] for word, _ in counts}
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


def _spelling_warnings(alphabet: Iterable[str]) -> Iterator[str]:
    """Names the first two tokens that look like one event, typed in two ways."""
    first: dict[str, str] = {}
    for symbol in alphabet:
        plain = unicodedata.normalize("NFKC", symbol).casefold().strip().rstrip(".")
        if len(symbol) > 1 and len(plain) > 1 and first.setdefault(plain, symbol) != symbol:
            yield f"{first[plain]!r} and {symbol!r} are read as two different symbols"
            return


def _log_warnings(words: Sequence[Word], reading: Reading) -> Iterator[str]:
    log = "if the file is a log with one event a row, name its sequences with --group_by"
    short = list(map(len, words)).count(1)
    if short >= _NEARLY_ALL * len(words):
        advice = f"is {reading.group_by!r} the right --group_by?" if reading.group_by else log
        yield f"{short:,} of {len(words):,} sequences have length 1; {advice}"
    elif reading.column and reading.separator == "none" and not reading.group_by:
        values = len(set(words))
        if values <= _EVENT_NAMES * len(words):
            yield f"{reading.column!r} has just {values:,} values, each read as characters; {log}"
