"""How well an automaton predicts words that are known only by their counts."""

from collections.abc import Mapping

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.results.result import NDCG_RANKS, Fit


def fit_to(
    pdfa: PDFA, counts: Mapping[Word, float], coverage: float, truncated: float = 0.0
) -> Fit:
    """The model is the words, which may be none: a step is what a word does next."""
    corpus = Corpus.of(counts, pdfa.symbols)
    tally = corpus.tally(corpus.states(pdfa.delta), pdfa.num_states)
    words, steps = max(corpus.counts.sum(), 1e-300), max(tally.sum(), 1e-300)
    shares, order = corpus.counts / words, np.argsort(-pdfa.probs, axis=1)
    ranked = np.take_along_axis(tally, order, axis=1).sum(axis=0)[:NDCG_RANKS] / steps
    return Fit(
        kl=float(shares @ np.log(shares) - (tally * np.log(pdfa.probs)).sum() / words),
        wer=float(1 - ranked[0]),
        ndcg=float(ranked @ (1 / np.log2(np.arange(len(ranked)) + 2))),
        coverage=coverage,
        cut_mass=0.0,
        outside_mass=0.0,
        truncated=truncated,
    )
