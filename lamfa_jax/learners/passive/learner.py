"""One rule for some words, with its probabilities: an automaton or, for texts, maybe a format."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Mapping

import numpy as np
from scipy.special import xlogy

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pattern import Pattern, widths
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word, in_order
from lamfa_jax.learners.formats import FAMILIAR_SYMBOLS, learn_format
from lamfa_jax.learners.formats.descriptions import CHARACTER
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.merging import Limits
from lamfa_jax.learners.passive.odds import fitted, learn_odds, weighted
from lamfa_jax.learners.passive.rule import accepted, learn_rule

# With enough lines an automaton would win by learning which years and months occur. So in texts
# with enough symbols to fill a familiar class, it competes only with a format of unbounded length,
# takes all digits for one symbol, and counts no more lines than a person would look at.
EVIDENCE, RIVAL_STATES = 150, 50
_DIGITS = str.maketrans("123456789", "0" * 9)

Counts = Mapping[Word, int]


@dataclasses.dataclass(frozen=True)
class Learned:
    dfa: DFA
    pdfa: PDFA
    novelty: np.ndarray
    pattern: str = ""  # Of a format.


def learn_events(counts: Counts, limits: Limits) -> Learned:
    corpus = Corpus.of(counts, _symbols(counts))
    rule = learn_rule(corpus, limits)
    if not (kept := accepted(corpus, rule)).all():  # An outlier takes its own symbols with it.
        counts = dict(itertools.compress(counts.items(), kept))
        corpus = Corpus.of(counts, _symbols(counts))
        rule = rule.over(corpus.symbols).minimize()
    return Learned(rule, *weighted(corpus, rule, learn_odds(corpus, limits)))


def learn_texts(counts: Counts, limits: Limits, like: Learned | None = None) -> Learned:
    """The format or the automaton: the shorter description, or else the kind that `like` is."""
    texts = {"".join(word): count for word, count in counts.items()}
    familiar = len(used := _symbols(counts)) >= FAMILIAR_SYMBOLS
    if like and not (like.pattern or familiar):
        return learn_events(counts, limits)
    pattern = learn_format(texts, expired=limits.expired).pattern
    try:
        parsed = Pattern(pattern)
        dfa = DFA.from_regex(pattern, in_order({*parsed.default_symbols(), *used}))
    except ValueError:  # Its automaton is too large.
        return learn_events(counts, limits)
    if dfa.num_states > limits.max_states:
        return learn_events(counts, limits)
    is_bounded = math.isfinite(widths(parsed.options)[1])
    contested = not (like and like.pattern) and not (familiar and is_bounded)
    if contested and (rule := _rival(texts, pattern, dfa, limits, familiar)):
        if not familiar:
            return learn_events(counts, limits)
        dfa, pattern = rule, ""
    corpus = Corpus.of(counts, dfa.symbols)
    corpus = corpus.recounted(corpus.counts * accepted(corpus, dfa))
    return Learned(dfa, *weighted(corpus, dfa, fitted(corpus, dfa.delta)), pattern)


def _rival(
    texts: Mapping[str, int], pattern: str, dfa: DFA, limits: Limits, familiar: bool
) -> DFA | None:
    """An automaton over the same symbols, if it describes the texts in fewer nats than `dfa`."""
    alike, shapes = _DIGITS if familiar else {}, collections.Counter[Word]()
    for text, count in texts.items():
        shapes[tuple(text.translate(alike))] += count
    corpus, weight = Corpus.of(shapes, _symbols(shapes)), 1.0
    if familiar:
        weight = min(EVIDENCE / shapes.total(), 1)
    most = min(RIVAL_STATES, limits.max_states) if familiar else limits.max_states
    rule = learn_rule(corpus, tried := Limits(most, limits.expired))
    if tried.stop_reason != "converged":
        return None
    theirs = dfa.over(corpus.symbols)
    both = corpus.recounted(corpus.counts * accepted(corpus, theirs) * accepted(corpus, rule))
    saved = weight * (_nats(both, theirs) - _nats(both, rule))
    edges = rule.live[rule.delta].sum() + rule.accepting.sum()
    marks = len(re.sub(r"\[.+?]|\{.+?}", "..", pattern))  # A class or a count is as two.
    if saved + CHARACTER * marks <= edges * (CHARACTER + math.log(rule.num_states)):
        return None
    padded = rule.over([*rule.symbols, "unused"])
    column = {symbol: index for index, symbol in enumerate(rule.symbols)}
    columns = [column.get(symbol.translate(alike), -1) for symbol in dfa.symbols]
    return DFA(dfa.symbols, padded.delta[:, columns], padded.accepting).minimize()


def _nats(corpus: Corpus, rule: DFA) -> float:
    """Of the words, under the best odds for each state."""
    tally = corpus.tally(corpus.states(rule.delta), len(rule.delta))
    visits = tally.sum(axis=1)
    return float(xlogy(visits, visits).sum() - xlogy(tally, tally).sum())


def _symbols(counts: Counts) -> tuple[str, ...]:
    return tuple(in_order(set(itertools.chain.from_iterable(counts))))
