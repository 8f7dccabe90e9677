"""Labelled data sets: accepted and rejected words from a language or a user, and their splits."""

import dataclasses
import itertools
import math
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import distance_to
from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_choice, check_count
from lamfa_jax.data.dataset import LONGEST_MAX_LEN, suitable_max_len, without_empty_word
from lamfa_jax.data.languages import RULES, Rule
from lamfa_jax.data.near_misses import draw_words
from lamfa_jax.data.sequences import MAX_ALPHABET, MAX_SYMBOLS, Examples
from lamfa_jax.data.walk import check_has_words

Labels = Mapping[Word, bool]

USUAL_MAX_LEN = 30  # The paper's.
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
MAX_HELD_OUT = 10_000  # In each part, of each label.
# Short words are few, and no other word shows what one of them does.
ALWAYS_TRAINED = 20
STRINGS_PER_EDGE, FEWEST_STRINGS, MOST_STRINGS = 100, 10_000, 50_000
MAX_DRAWING_STEPS = 50_000_000
_LEAST_STRINGS = 8
_SPARE_LENGTH = 5


@dataclasses.dataclass(frozen=True)
class LabelledConfig:
    """Which words to label. Give one of `dataset`, `regex` and `examples`."""

    dataset: str | None = None  # A key of RULES.
    regex: str | None = None
    num_strings: int | None = None  # Drawn, before repeats are dropped.
    keep_empty: bool = True  # If not, a language rejects the empty string, and a file loses it.
    max_len: int | None = None
    seed: int = 0
    examples: Examples | None = None  # A user's own.

    def __post_init__(self) -> None:
        if self.examples is not None:
            for name in ("dataset", "regex", "num_strings"):
                if getattr(self, name) is not None:
                    raise ValueError(f"give either data or {name}, and not both")
        elif (self.dataset is None) == (self.regex is None):
            raise ValueError(f"give either a dataset ({', '.join(RULES)}) or a regex, and not both")
        if self.dataset is not None:
            check_choice("dataset", self.dataset, RULES)
        elif not isinstance(self.regex, str | None):
            raise ValueError(f"regex must be a string, not {self.regex!r}")
        check_count("num_strings", self.num_strings, least=_LEAST_STRINGS, optional=True)
        check_count("max_len", self.max_len, least=1, optional=True)
        check_count("seed", self.seed, least=0)
        if (self.max_len or 0) > LONGEST_MAX_LEN:
            raise ValueError(f"max_len must be at most {LONGEST_MAX_LEN}, not {self.max_len}")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Labelled:
    """Distinct words, shortest first, in three parts that share none."""

    name: str
    symbols: tuple[str, ...]
    train: Labels
    validation: Labels  # Chooses the parameters.
    test: Labels  # Only scores them.
    rule: Rule | None  # The language that gave the labels; training never reads it.
    max_len: int
    warnings: tuple[str, ...] = ()  # About a user's words.


def make_labelled(config: LabelledConfig) -> Labelled:
    """Draws, labels and splits the words of a language, or splits a user's."""
    if config.examples is not None:
        return _from_examples(config.examples, config)
    rule = RULES[config.dataset]() if config.dataset else Rule(DFA.from_regex(config.regex or ""))
    if not config.keep_empty:
        rule = _without_empty(rule)
    dfa = rule.dfa
    max_len = config.max_len or _length_to_draw(dfa)
    check_has_words(dfa, max_len)
    usual = min(max(STRINGS_PER_EDGE * dfa.delta.size, FEWEST_STRINGS), MOST_STRINGS)
    count = config.num_strings or min(usual, MAX_SYMBOLS // max_len)
    _check_size(dfa, count, max_len)
    words = draw_words(np.random.default_rng(config.seed), dfa, count, max_len)
    return Labelled(
        name=config.dataset or "regex",
        symbols=dfa.symbols,
        **_split({word: rule.accepts(word) for word in words}, config.seed),
        rule=rule,
        max_len=max_len,
    )


def _without_empty(rule: Rule) -> Rule:
    predicate = (lambda word: bool(word) and rule.accepts(word)) if rule.predicate else None
    return Rule(without_empty_word(rule.dfa), predicate)


def _length_to_draw(dfa: DFA) -> int:
    """The usual length, or enough for an accepted word through each live state and a few edits."""
    depth = np.full(len(dfa.delta), np.inf)
    level, steps = np.array([0]), 0
    while len(level):
        depth[level], steps = steps, steps + 1
        level = np.unique(dfa.delta[level])
        level = level[np.isinf(depth[level])]
    longest = (depth + distance_to(dfa.accepting, dfa.delta))[dfa.live].max(initial=0)
    return int(min(max(USUAL_MAX_LEN, longest + _SPARE_LENGTH), LONGEST_MAX_LEN))


def _check_size(dfa: DFA, count: int, max_len: int) -> None:
    if len(dfa.symbols) > MAX_ALPHABET:
        raise ValueError(f"{len(dfa.symbols):,} symbols pass the limit of {MAX_ALPHABET:,}")
    if count * max_len > MAX_SYMBOLS:
        raise ValueError(
            f"num_strings times max_len passes the limit of {MAX_SYMBOLS:,}; lower one of them"
        )
    if dfa.delta.size * max_len > MAX_DRAWING_STEPS:
        raise ValueError(
            f"the language's {dfa.delta.size:,} edges times max_len pass the limit of "
            f"{MAX_DRAWING_STEPS:,}; give a simpler pattern, or a lower max_len"
        )


def _from_examples(examples: Examples, config: LabelledConfig) -> Labelled:
    words = sorted((word for word in examples.labels if word or config.keep_empty), key=len)
    max_len = config.max_len or suitable_max_len(list(map(len, words)))
    labels = {word: examples.labels[word] for word in words if len(word) <= max_len}
    if len(set(labels.values())) < 2:
        raise ValueError(
            f"{examples.name} has no accepted and rejected sequences to tell apart among those of "
            f"{int(not config.keep_empty)} to {max_len} symbols (max_len, up to {LONGEST_MAX_LEN})"
        )
    left_out = f"sequences left out as longer than max_len={max_len}: {len(words) - len(labels):,}"
    symbols = set(itertools.chain.from_iterable(labels))
    return Labelled(
        name=pathlib.Path(examples.name).stem,
        symbols=tuple(sorted(symbols, key=lambda s: (len(s) if s.isdecimal() else math.inf, s))),
        **_split(labels, config.seed),
        rule=None,
        max_len=max_len,
        warnings=(*examples.warnings, *([left_out] if len(labels) < len(words) else [])),
    )


def _split(labels: Labels, seed: int) -> dict[str, Any]:
    """Holds out shares of each label at random, but none of its shortest words."""
    # A stream of its own, so that the split is independent of words drawn with the same seed.
    rng = np.random.default_rng([seed, 1])
    parts: dict[Word, str] = {}
    for wanted in (False, True):
        words = [word for word, label in labels.items() if label == wanted][ALWAYS_TRAINED:]
        order = iter(rng.permutation(len(words)).tolist())
        for part, share in (("test", TEST_SHARE), ("validation", VALIDATION_SHARE)):
            count = min(round(share * len(words)), MAX_HELD_OUT)
            parts |= {words[index]: part for index in itertools.islice(order, count)}
    return {
        part: {word: label for word, label in labels.items() if parts.get(word, "train") == part}
        for part in ("train", "validation", "test")
    }
