"""The sequences to train on, gathered from a file or a list, within stated limits."""

import collections
import dataclasses
import itertools
import numbers
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator

from lamfa_jax.automata.table import Word
from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reader import open_reader
from lamfa_jax.data.reading import WITH_COLUMNS, Reading, Record

MAX_SEQUENCES = 2_000_000
MAX_SYMBOLS = 20_000_000
MAX_ALPHABET = 1_000

ACCEPTED = {"1", "true", "yes", "accept", "accepted", "valid", "normal"}
REJECTED = {"0", "false", "no", "reject", "rejected", "invalid", "abnormal", "anomaly"}
_UNKNOWN = {"-1", ""}
_NEARLY_ALL = 0.9
_EVENT_NAMES = 0.02  # A column with a lower share of distinct values may hold a log's events.


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Sequences:
    """A user's words, repeats kept, and what the user should know about them."""

    name: str
    words: tuple[Word, ...]
    reading: Reading | None = None  # With everything that was worked out filled in.
    description: str = ""  # How the file was read.
    labels: str | None = None  # Which rows of a labelled file these are.
    warnings: tuple[str, ...] = ()


def read_sequences(
    path: str | os.PathLike[str],
    reading: Reading,
    *,
    alphabet: Collection[str] | None = None,
    earlier: Reading | None = None,
) -> Sequences:
    """Reads a file whole, as `open_reader` does. Of a labelled one, it keeps what is accepted."""
    with open_reader(path, reading, alphabet=alphabet, earlier=earlier) as reader:
        records, found = bounded(reader), reader.reading
        labels = _Labels(found.accept_label, ignored=reading.label_column == "")
        labelled = _grouped(records, labels) if found.group_by else _single(records, labels)
        shared: dict[Word, Word] = {}
        words, left_out = [], 0
        for word, accepted in labelled:
            if accepted:
                words.append(shared.setdefault(word, word))
            else:
                left_out += 1
    if reading.accept_label is not None and not labels.seen and words:
        raise ValueError(f"--accept_label needs labels, but {reader.name} has no --label_column")
    if left_out and not words:
        raise ValueError(
            f"no sequence of {reader.name} is labelled as accepted; name the label to train on "
            "with --accept_label, or ignore the labels with --label_column="
        )
    if not any(words):
        raise ValueError(f"{reader.name} holds no non-empty sequence ({reader.describe()})")
    return Sequences(
        name=reader.name,
        words=tuple(words),
        reading=found,
        description=reader.describe(),
        labels=labels.describe(len(words), left_out),
        warnings=(*_log_warnings(words, len(shared), found), *spelling_warnings(shared)),
    )


def listed_sequences(listed: Iterable[Iterable[str | int]]) -> Sequences:
    """Takes each string as characters, and each other sequence as symbols: text or integers."""
    if isinstance(listed, bytes | dict) or not isinstance(listed, Iterable):
        raise ValueError(f"data must be a file's path or a list of sequences, not {listed!r:.60}")
    records = (Record(number, as_word(item, number)) for number, item in enumerate(listed, 1))
    try:
        words = tuple(record.word for record in bounded(records))
    except LineError as error:
        raise ValueError(f"data, {str(error).replace('line', 'sequence', 1)}") from None
    if not any(words):
        raise ValueError("data holds no non-empty sequence")
    return Sequences(name="data", words=words)


def as_word(item: Iterable[str | int], number: int) -> Word:
    """The `number`th sequence of a user's list, checked."""
    if isinstance(item, bytes | dict | set) or not isinstance(item, Iterable):
        raise LineError(number, f"expected a string or a list of symbols, not {item!r:.60}")
    symbols = tuple(item)
    for symbol in symbols:
        if (
            isinstance(symbol, bool)
            or not isinstance(symbol, str | numbers.Integral)
            or symbol == ""
        ):
            raise LineError(number, f"a symbol is text or a whole number, not {symbol!r:.60}")
    return tuple(map(str, symbols))


def bounded(records: Iterable[Record]) -> Iterator[Record]:
    """Refuses as soon as a limit is passed. Equal symbols come out as one object."""
    alphabet: dict[str, str] = {}
    num_symbols = num_sequences = 0
    groups: set[str] = set()
    for line, word, label, group in records:
        word = tuple(map(alphabet.setdefault, word, word))
        num_symbols += len(word)
        if group is None:
            num_sequences += 1
        else:
            groups.add(group)
        if len(alphabet) > MAX_ALPHABET:
            raise LineError(
                line,
                f"the alphabet passes the limit of {MAX_ALPHABET:,} symbols with "
                f"{next(reversed(alphabet))!r:.60}; take ids and times out of the symbols, "
                "or read characters with --separator=none",
            )
        if num_symbols > MAX_SYMBOLS or num_sequences + len(groups) > MAX_SEQUENCES:
            raise LineError(
                line,
                f"the data passes the limit of {MAX_SEQUENCES:,} sequences or {MAX_SYMBOLS:,} "
                "symbols in all; train on a sample of it",
            )
        yield Record(line, word, label, group)


class _Labels:
    """Decides which labels mean "accepted", and remembers those that it met."""

    def __init__(self, wanted: str | None, *, ignored: bool) -> None:
        self._wanted, self._ignored = wanted, ignored
        self.seen: dict[str, bool] = {}

    def accepts(self, record: Record) -> bool:
        if record.label is None or self._ignored:
            return True
        if record.label not in self.seen:
            self.seen[record.label] = self._decide(record.label, record.line)
        return self.seen[record.label]

    def _decide(self, label: str, line: int) -> bool:
        plain = plain_label(label)
        if self._wanted is not None:
            return plain == plain_label(self._wanted)
        if plain not in ACCEPTED | REJECTED | _UNKNOWN:
            raise LineError(
                line,
                f"the label {label[:60]!r} is not 1, 0, true, false or the like; name the label "
                "to train on with --accept_label, or ignore the labels with --label_column=",
            )
        return plain in ACCEPTED

    def describe(self, kept: int, left_out: int) -> str | None:
        if not self.seen:
            return None
        names = " or ".join(
            sorted({plain_label(label) for label, good in self.seen.items() if good})
        )
        return (
            f"a language model trains on accepted sequences only: the {kept:,} labelled {names}, "
            f"and not the other {left_out:,}"
        )


def plain_label(label: str) -> str:
    """One spelling for True and true, and for 1 and 1.0."""
    try:
        number = float(label)
    except ValueError:
        return label.strip().casefold()
    return str(int(number)) if number.is_integer() else label.strip().casefold()


def _single(records: Iterable[Record], labels: _Labels) -> Iterator[tuple[Word, bool]]:
    return ((record.word, labels.accepts(record)) for record in records)


def _grouped(records: Iterable[Record], labels: _Labels) -> Iterator[tuple[Word, bool]]:
    """Each group's events, in the file's order. It is accepted if all of them are."""
    events: dict[str | None, list[str]] = collections.defaultdict(list)
    spoiled = set()
    for record in records:
        events[record.group] += record.word
        if not labels.accepts(record):
            spoiled.add(record.group)
    return ((tuple(word), group not in spoiled) for group, word in events.items())


def spelling_warnings(words: Iterable[Word]) -> Iterator[str]:
    """Names the first two tokens that look like one event, typed in two ways."""
    first: dict[str, str] = {}
    for symbol in sorted(set(itertools.chain.from_iterable(words))):
        plain = unicodedata.normalize("NFKC", symbol).casefold().rstrip(".")
        if len(symbol) > 1 and len(plain) > 1 and first.setdefault(plain, symbol) != symbol:
            yield f"{first[plain]!r} and {symbol!r} are read as two different symbols"
            return


def _log_warnings(words: list[Word], num_distinct: int, reading: Reading) -> Iterator[str]:
    log = "if the file is a log with one event a row, name its sequences with --group_by"
    short = sum(len(word) == 1 for word in words)
    if short >= _NEARLY_ALL * len(words):
        advice = f"is {reading.group_by!r} the right --group_by?" if reading.group_by else log
        yield f"{short:,} of {len(words):,} sequences have length 1; {advice}"
    elif (
        reading.format in WITH_COLUMNS
        and reading.separator == "none"
        and reading.column
        and not reading.group_by
        and num_distinct <= _EVENT_NAMES * len(words)
    ):
        yield f"{reading.column!r} has just {num_distinct:,} values, each read as characters; {log}"
