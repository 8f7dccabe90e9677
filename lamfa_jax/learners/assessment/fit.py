"""How close an automaton is to the model, on fresh samples."""

import numpy as np
from scipy.special import xlogy

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.extraction import Extraction
from lamfa_jax.learners.hypothesis import normalized
from lamfa_jax.results.result import NDCG_RANKS, Fit


def measure_fit(run: Extraction, pdfa: PDFA) -> Fit:
    tree, endless = run.fresh.tree, run.teacher.endless
    states = tree.states(pdfa.delta)
    forbidden = ~pdfa.allowed[states]
    followed = tree.followed(states, pdfa.allowed)
    if endless:
        coverage = 1 - tree.visits[followed[tree.parent] & ~followed].sum()
    else:
        coverage = tree.ends[followed & ~forbidden[:, -1]].sum()

    ranked = np.argsort(-pdfa.probs, axis=1, kind="stable")[:, :NDCG_RANKS][states]
    ours = np.take_along_axis(tree.probs, ranked, axis=1)
    ideal = -np.sort(-tree.probs, axis=1)[:, :NDCG_RANKS]
    discounts = 1 / np.log2(np.arange(2, ours.shape[1] + 2))

    def mean(values: np.ndarray, where: np.ndarray | bool = True) -> float:
        return float(np.average(values, weights=tree.visits * where))

    return Fit(
        kl=divergence(tree, pdfa),
        wer=mean(ours[:, 0] < ideal[:, 0]),
        ndcg=min(mean((ours @ discounts + 1e-30) / (ideal @ discounts + 1e-30)), 1.0),
        coverage=round(float(np.clip(coverage, 0, 1)), 12),
        cut_mass=mean((tree.probs * forbidden).sum(axis=1), followed),
        outside_mass=mean(tree.outside),
        truncated=0.0 if endless else run.sample.truncated,
    )


def divergence(tree: PrefixTree, pdfa: PDFA) -> float:
    """KL from the model, in nats per string."""
    probs = normalized(tree.probs.astype(np.float64))
    log_outputs = np.log(np.maximum(pdfa.probs, 1e-300))[tree.states(pdfa.delta)]
    return float(tree.visits @ (xlogy(probs, probs) - probs * log_outputs).sum(axis=1).clip(0))
