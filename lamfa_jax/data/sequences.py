"""A user's sequences, labelled or not, gathered from a file or a list within stated limits."""

import collections
import dataclasses
import itertools
import numbers
import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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

Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class _Data:
    name: str
    reading: Reading | None = None  # With everything that was worked out filled in.
    description: str = ""  # How the file was read.
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Sequences(_Data):
    """The accepted words, repeats kept, for a language model."""

    words: tuple[Word, ...]
    labels: str | None = None  # Which rows of a labelled file these are.


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Examples(_Data):
    """The distinct words, and whether each is accepted, for an acceptor."""

    labels: Mapping[Word, bool]
    meaning: str = ""  # How the file's labels were read.


def load_sequences(data: Any, reading: Mapping[str, Any] | None = None) -> Sequences:
    """The sequences of a path, read as a dict of reading flags says, or those of a list."""
    flags = _checked_reading(data, reading)
    return read_sequences(data, flags) if flags else listed_sequences(data)


def load_examples(data: Any, reading: Mapping[str, Any] | None = None) -> Examples:
    """As `load_sequences`, for labelled ones."""
    flags = _checked_reading(data, reading)
    return read_examples(data, flags) if flags else listed_examples(data)


def _checked_reading(data: Any, reading: Mapping[str, Any] | None) -> Reading | None:
    names = [field.name for field in dataclasses.fields(Reading)]
    if not isinstance(data, str | os.PathLike):
        if reading is not None:
            raise ValueError("reading applies only if data is the path of a file")
        return None
    if reading is not None and not (isinstance(reading, Mapping) and set(reading) <= set(names)):
        raise ValueError(f"reading must be a dict with keys among {names}, not {reading!r}")
    return Reading(**reading or {})


def _read(
    path: Path, reading: Reading, **options: Any
) -> tuple[_Data, list[Word], list[bool | None], dict[str, bool | None]]:
    """A file's words, whether each is accepted, and what its labels mean, if it has any.

    A log's group is accepted if all of its labelled rows are.
    """
    with open_reader(path, reading, **options) as reader:
        words, labels, first_lines, alphabet = _gather(reader.sequences())
        meaning = meanings(first_lines, reader.reading) if any(first_lines) else {}
    verdicts = {}
    for written in set(labels) if meaning else ():
        votes = {meaning[label] for label in written} - {None}
        verdicts[written] = all(votes) if votes else None
    description, warnings = reader.describe(), tuple(_spelling_warnings(alphabet))
    data = _Data(
        name=reader.name, reading=reader.reading, description=description, warnings=warnings
    )
    return data, words, list(map(verdicts.get, labels)), meaning


def _gather(rows: Iterable[Row]) -> tuple[list[Word], list[Any], dict[str, int], list[str]]:
    """Words, their labels, each label's first line, and the symbols. Equal words are one."""
    alphabet: set[str] = set()
    distinct: dict[Word, Word] = {}
    words, labels, first_lines, size = [], [], {}, 0  # type: ignore[var-annotated]
    for line, word, written in rows:
        alphabet.update(word)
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
    return words, labels, first_lines, sorted(alphabet)


def read_sequences(
    path: Path,
    reading: Reading,
    *,
    alphabet: Collection[str] = (),
    earlier: Reading | None = None,
) -> Sequences:
    """Reads a file whole, as `open_reader` does. Of a labelled one, it keeps what is accepted."""
    data, found, verdicts, meaning = _read(path, reading, alphabet=alphabet, earlier=earlier)
    words, labels = tuple(itertools.compress(found, verdicts) if meaning else found), None
    if reading.accept_label is not None and not meaning and words:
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
            f"a language model trains on accepted sequences only: the {len(words):,} labelled "
            f"{_named(meaning, True)}, and not the other {len(found) - len(words):,}"
        )
    warnings = (*_log_warnings(words, data.reading or reading), *data.warnings)
    return Sequences(
        **vars(dataclasses.replace(data, warnings=warnings)), words=words, labels=labels
    )


def read_examples(path: Path, reading: Reading) -> Examples:
    """Reads a labelled file whole, as `open_reader` does."""
    data, words, verdicts, meaning = _read(path, reading, labelled=True)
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
        **vars(dataclasses.replace(data, warnings=warnings)), labels=labels, meaning=told
    )


def _named(meaning: Mapping[str, bool | None], verdict: bool | None) -> str:
    names = sorted(label[:20] or "empty" for label in meaning if meaning[label] is verdict)
    return " or ".join(names[:3]) + " ..." * (len(names) > 3)


def listed_sequences(listed: Iterable[Iterable[str | int]]) -> Sequences:
    """Takes each string as characters, and each other sequence as symbols: text or integers."""
    if isinstance(listed, bytes | dict) or not isinstance(listed, Iterable):
        raise ValueError(f"data must be a file's path or a list of sequences, not {listed!r:.60}")
    words, _ = _listed(listed, "sequence", lambda item: (item, ()))
    if not any(words):
        raise ValueError("data holds no non-empty sequence")
    return Sequences(name="data", words=tuple(words))


def listed_examples(listed: Any) -> Examples:
    """Takes (sequence, label) pairs, or a dict of them. A label is a bool, 0 or 1."""
    if isinstance(listed, bytes) or not isinstance(listed, Iterable):
        cause = "data must be a file's path or a list of (sequence, label)"
        raise ValueError(f"{cause}, not {listed!r:.60}")

    def unpack(item: Any) -> tuple[Any, tuple[str]]:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ValueError(f"expected (sequence, label), not {item!r:.60}")
        if not isinstance(item[1], numbers.Real | np.bool_) or item[1] not in (0, 1):
            raise ValueError(f"a label is True, False, 1 or 0, not {item[1]!r:.60}")
        return item[0], ("1" if item[1] else "0",)

    words, written = _listed(
        listed.items() if isinstance(listed, Mapping) else listed, "pair", unpack
    )
    labels, warnings = _by_majority(zip(words, (x == ("1",) for x in written), strict=True), "data")
    return Examples(name="data", labels=labels, warnings=warnings)


def _listed(
    items: Iterable[Any], unit: str, unpack: Callable[[Any], tuple[Any, tuple[str, ...]]]
) -> tuple[list[Word], list[Any]]:
    def row(number: int, item: Any) -> Row:
        try:
            word, labels = unpack(item)
            if isinstance(word, bytes | dict | set) or not isinstance(word, Iterable):
                raise ValueError(f"expected a string or a list of symbols, not {word!r:.60}")
            return number, tuple(map(as_symbol, word)), labels
        except ValueError as error:
            raise LineError(number, str(error)) from None

    try:
        return _gather(itertools.starmap(row, enumerate(items, 1)))[:2]
    except LineError as error:
        raise ValueError(f"data, {str(error).replace('line', unit, 1)}") from None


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
