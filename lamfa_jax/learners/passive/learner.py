"""One rule for some words, with its probabilities."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word, in_order
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.merging import Limits
from lamfa_jax.learners.passive.odds import states_by_odds, weighted
from lamfa_jax.learners.passive.rule import accepted, learn_rule


@dataclasses.dataclass(frozen=True)
class Learned:
    dfa: DFA
    pdfa: PDFA
    novelty: np.ndarray
    pattern: str | None = None  # If it is a format of characters, and not just an automaton.


def learn(counts: Mapping[Word, int], limits: Limits, characters: bool) -> Learned:
    corpus = Corpus.of(counts, _symbols(counts))
    rule = learn_rule(corpus, limits)
    if not (kept := accepted(corpus, rule)).all():  # An outlier's own symbols go with it.
        counts = dict(itertools.compress(counts.items(), kept))
        corpus = Corpus.of(counts, _symbols(counts))
        rule = rule.over(corpus.symbols).minimize()
    return Learned(rule, *weighted(corpus, rule, states_by_odds(corpus, limits)))


def _symbols(counts: Mapping[Word, int]) -> list[str]:
    return in_order(set(itertools.chain.from_iterable(counts)))
