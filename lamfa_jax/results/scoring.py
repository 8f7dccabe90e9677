"""The paper's measures of a result against the true language."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row, percent, show_word

NUM_SAMPLES = 10_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score:
    """How close a result is to the true language, as opposed to the model."""

    exact: bool
    difference: Word | None  # A shortest word in just one of the two languages.
    valid_rate: float | None  # None if no non-empty word could be drawn.
    cross_entropy: float | None  # None without words to measure it on.


def score(result: Result, truth: DFA, words: Iterable[Sequence[str]], *, seed: int = 0) -> Score:
    """Compares a result with `truth`, and measures its cross-entropy on `words`."""
    difference = result.dfa.difference(truth)
    return Score(
        exact=difference is None,
        difference=difference,
        valid_rate=valid_rate(result.pdfa, truth, seed=seed),
        cross_entropy=cross_entropy(result.pdfa, words),
    )


def valid_rate(
    pdfa: PDFA, truth: DFA, *, num_samples: int = NUM_SAMPLES, seed: int = 0
) -> float | None:
    """Of the non-empty hardened samples, the share that `truth` accepts; None if none is drawn."""
    try:
        counts = collections.Counter(filter(None, pdfa.sample(num_samples, seed=seed)))
    except ValueError:  # The automaton accepts nothing, or all but never stops.
        return None
    valid = sum(count for word, count in counts.items() if truth.accepts(word))
    return valid / counts.total() if counts else None


def cross_entropy(pdfa: PDFA, words: Iterable[Sequence[str]]) -> float | None:
    """Nats per string under the smoothed probabilities; None if there are no words."""
    counts = collections.Counter(map(tuple, words))
    total = sum(-count * pdfa.log_prob(word) for word, count in counts.items())
    return total / counts.total() if counts else None


def score_rows(scored: Score, result: Result) -> Iterator[Row]:
    """The score as further rows of the result's summary."""
    if scored.valid_rate is None:
        measures = "no valid rate, since no non-empty string could be drawn"
    else:
        measures = f"valid rate {percent(scored.valid_rate)}"
    if scored.cross_entropy is not None:
        measures += f"; cross-entropy {scored.cross_entropy:.3f} nats per string"
    yield "score", measures
    yield "truth", describe_difference(result.dfa, scored.difference)


def describe_difference(dfa: DFA, word: Word | None) -> str:
    """Tells of a word on which `dfa` leaves the true language, or that there is none."""
    if word is None:
        return "exact: the automaton accepts just the true language"
    action = "accepts" if dfa.accepts(word) else "rejects"
    return f"differs: the automaton wrongly {action} {show_word(word, (*dfa.symbols, *word))}"
