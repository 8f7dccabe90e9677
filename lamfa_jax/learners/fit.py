"""How close an automaton is to the model: on fresh samples, and by length."""

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners.examiner import Findings
from lamfa_jax.learners.objective import kl_by_node
from lamfa_jax.learners.study import Study
from lamfa_jax.results.result import Agreement, Fit

NDCG_RANKS = 5


def measure_fit(study: Study, pdfa: PDFA) -> Fit:
    tree, endless = study.fresh.tree, study.teacher.endless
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
        kl=float(tree.visits @ kl_by_node(tree, pdfa.delta, pdfa.probs)),
        wer=mean(ours[:, 0] < ideal[:, 0]),
        ndcg=min(mean((ours @ discounts + 1e-30) / (ideal @ discounts + 1e-30)), 1.0),
        coverage=round(float(np.clip(coverage, 0, 1)), 12),
        cut_mass=mean((tree.probs * forbidden).sum(axis=1), followed),
        outside_mass=mean(tree.outside),
        truncated=0.0 if endless else study.sample.truncated,
    )


def agreement_by_length(walks: Findings) -> tuple[Agreement, ...]:
    rows = []
    for length in range(walks.lengths.max(initial=-1) + 1):
        agreeing = walks.first_conflict[walks.lengths >= length] > length
        rows.append(Agreement(length=length, walks=len(agreeing), share=float(agreeing.mean())))
    return tuple(rows)
