"""Data sets: words from a built-in language, a regex, a DFA or a user, and their splits."""

import dataclasses
import itertools
import numbers
import pathlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word, checked_symbols, in_order
from lamfa_jax.checks import check_choice, check_count
from lamfa_jax.data.languages import LANGUAGES, Language
from lamfa_jax.data.sequences import Sequences
from lamfa_jax.data.walk import walk
from lamfa_jax.results.data_result import HELD_OUT_SHARE, MAX_HELD_OUT

VALIDATION_SHARE = 0.25  # Of the in-distribution words: the paper's 3:1.
USUAL_MAX_LEN = 88  # The paper's.
# `max_len` follows this share of a user's sequences: a few long ones would widen a whole batch.
WHOLE_SHARE = 0.99
LONGEST_MAX_LEN = 512
MAX_TARGET_CELLS = 200_000_000  # Training keeps up to a row of the alphabet for each distinct word.


@dataclasses.dataclass(frozen=True)
class DataConfig:
    """Which strings to draw. Give one of `dataset`, `regex` and `sequences`."""

    dataset: str | None = None  # A key of LANGUAGES.
    regex: str | None = None
    num_strings: int | None = None  # By default the language's own, or 50,000 for a regex.
    keep_empty: bool = True
    # By default a fifth, but none for a regex, whose longest words may be a part of the
    # language that the shorter ones do not show.
    ood_share: float | None = None
    max_len: int | None = None  # By default 88, or what suits the sequences.
    seed: int = 0
    sequences: Sequences | None = None  # A user's own.

    def __post_init__(self) -> None:
        if self.sequences is not None:
            for name in ("dataset", "regex", "num_strings", "ood_share"):
                if getattr(self, name) is not None:
                    raise ValueError(f"give either data or {name}, and not both")
        elif (self.dataset is None) == (self.regex is None):
            raise ValueError(
                f"give either a dataset ({', '.join(LANGUAGES)}) or a regex, and not both"
            )
        if self.dataset is not None:
            check_choice("dataset", self.dataset, LANGUAGES)
        elif not isinstance(self.regex, str | None):
            raise ValueError(f"regex must be a string, not {self.regex!r}")
        check_count("num_strings", self.num_strings, least=1, optional=True)
        check_count("max_len", self.max_len, least=1, optional=True)
        check_count("seed", self.seed, least=0)
        if self.ood_share is not None:
            _check_share("ood_share", self.ood_share)


@dataclasses.dataclass(frozen=True, repr=False)
class Dataset:
    """Words, repeats kept, in three parts."""

    name: str
    symbols: tuple[str, ...]
    train: tuple[Word, ...]
    validation: tuple[Word, ...]  # Distributed as `train` is.
    ood: tuple[Word, ...]  # Out of distribution; training never reads these.
    truth: DFA | None  # The language that the words come from; training never reads it.
    max_len: int  # A longer word trains as a prefix, with no ending.

    def __post_init__(self) -> None:
        object.__setattr__(self, "symbols", checked_symbols(self.symbols))
        check_count("max_len", self.max_len, least=1)
        if not any(self.train):
            raise ValueError(
                "no non-empty string is left to train on; give more strings or hold out fewer"
            )
        words = {*self.train, *self.validation, *self.ood}
        unknown = set(itertools.chain.from_iterable(words)).difference(self.symbols)
        if unknown:
            raise ValueError(f"the words use {min(unknown, key=str)!r}, which is not in symbols")

    def __repr__(self) -> str:
        sizes = f"{len(self.train)} train, {len(self.validation)} validation, {len(self.ood)} ood"
        return f"Dataset({self.name!r}, {len(self.symbols)} symbols, {sizes})"


def make_dataset(config: DataConfig) -> Dataset:
    """Draws and splits the strings of a built-in language or a regex, or splits a user's."""
    if config.sequences is not None:
        return _split_sequences(config.sequences, config)
    if config.dataset is not None:
        name, language = config.dataset, LANGUAGES[config.dataset]
    else:
        name, language = "regex", Language(config.regex or "", ood_share=0)
    limit = config.max_len or USUAL_MAX_LEN
    max_len = language.length or limit
    if max_len > limit:
        raise ValueError(f"{name} strings have {max_len} symbols, but max_len is {limit}")
    dfa = DFA.from_regex(language.regex)
    num_strings = config.num_strings or language.num_strings
    rng = np.random.default_rng(config.seed)
    return dataset_from_words(
        language.source(rng, dfa, num_strings, max_len, config.keep_empty),
        name=name,
        symbols=dfa.symbols,
        truth=dfa if config.keep_empty else without_empty_word(dfa),
        ood_share=language.ood_share if config.ood_share is None else config.ood_share,
        ood_score=language.ood_score,
        max_len=max_len,
        seed=config.seed,
    )


def _split_sequences(sequences: Sequences, config: DataConfig) -> Dataset:
    words = [word for word in sequences.words if word or config.keep_empty]
    distinct = set(words)
    symbols = set(itertools.chain.from_iterable(distinct))
    if len(distinct) * len(symbols) > MAX_TARGET_CELLS:
        raise ValueError(
            f"{len(distinct):,} distinct sequences times {len(symbols):,} symbols pass the limit "
            f"of {MAX_TARGET_CELLS:,}; train on a sample of them"
        )
    return dataset_from_words(
        words,
        name=pathlib.Path(sequences.name).stem,
        symbols=in_order(symbols),
        validation_share=min(HELD_OUT_SHARE, MAX_HELD_OUT / len(words)),
        max_len=config.max_len or suitable_max_len(list(map(len, words))),
        seed=config.seed,
    )


def suitable_max_len(lengths: Sequence[int]) -> int:
    """The longest length, unless it is beyond both the usual one and twice that of nearly all."""
    most = int(np.quantile(lengths, WHOLE_SHARE, method="higher"))
    return min(max(lengths), max(USUAL_MAX_LEN, 2 * most), LONGEST_MAX_LEN)


def walk_dataset(
    dfa: DFA,
    *,
    name: str = "dfa",
    num_strings: int = 50_000,
    keep_empty: bool = True,
    ood_share: float = 0,
    max_len: int = 88,
    seed: int = 0,
) -> Dataset:
    """Draws and splits strings by the paper's random walk on `dfa`."""
    check_count("num_strings", num_strings, least=1)
    check_count("max_len", max_len, least=1)
    check_count("seed", seed, least=0)
    return dataset_from_words(
        walk(np.random.default_rng(seed), dfa, num_strings, max_len, keep_empty),
        name=name,
        symbols=dfa.symbols,
        truth=dfa.minimize() if keep_empty else without_empty_word(dfa),
        ood_share=ood_share,
        max_len=max_len,
        seed=seed,
    )


def dataset_from_words(
    words: Iterable[Iterable[str]],
    *,
    name: str = "words",
    symbols: Sequence[str] | None = None,
    truth: DFA | None = None,
    validation_share: float = VALIDATION_SHARE,
    ood_share: float = 0,
    ood_score: Callable[[Word], int] = len,
    max_len: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Splits the given words.

    The `ood_share` with the highest `ood_score` is held out first, with ties broken
    at random. `validation_share` is a share of the rest. By default `symbols` are
    those used, sorted, and `max_len` is the longest word's length.
    """
    if isinstance(words, str):
        raise ValueError("words must be a list of words, not a single string")
    _check_share("validation_share", validation_share)
    _check_share("ood_share", ood_share)
    check_count("seed", seed, least=0)
    pool = [tuple(word) for word in words]
    # A stream of its own, so that the split is independent of words drawn with the same seed.
    rng = np.random.default_rng([seed, 1])
    # Ties broken by `order` itself would keep the first of them, which all go to training.
    order, ties = rng.permutation(len(pool)), rng.permutation(len(pool))
    num_inside = len(pool) - round(ood_share * len(pool))
    ranks = np.lexsort((ties, np.array([ood_score(pool[index]) for index in order.tolist()])))
    inside, outside = order[np.sort(ranks[:num_inside])], order[ranks[num_inside:]]
    parts = (*np.split(inside, [num_inside - round(validation_share * num_inside)]), outside)
    train, validation, ood = (tuple(pool[index] for index in part.tolist()) for part in parts)
    if symbols is None:
        symbols = sorted(set(itertools.chain.from_iterable(pool)), key=str)
    if max_len is None:
        max_len = max([1, *map(len, pool)])
    return Dataset(name, tuple(symbols), train, validation, ood, truth, max_len)


def without_empty_word(dfa: DFA) -> DFA:
    """Starts from a rejecting copy of the start state."""
    delta = np.vstack([dfa.delta[:1], dfa.delta]) + 1
    return DFA(dfa.symbols, delta, np.append(False, dfa.accepting)).minimize()


def _check_share(name: str, share: float) -> None:
    if not isinstance(share, numbers.Real) or not 0 <= share < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {share!r}")
