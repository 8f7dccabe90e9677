"""`select="faithful"`: the probabilistic automaton that is closest to the model."""

import numpy as np

from lamfa_jax.automata.explore import StateLimitError, explore
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.outputs import fit_pdfa
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.search import Search
from lamfa_jax.learners.study import Study

SEARCH_NODES = 40_000
_POLISH_CELLS = 2**25
_POLISH_ROUNDS = 5


def faithful_pdfa(study: Study, delta: np.ndarray, exact: Rule | None) -> PDFA:
    """Finishes the chosen table on the whole sample."""
    rule = study.votes.harden(_polished_on_all(study, delta))
    return fit_pdfa(study, _refined_by(study, rule, exact) if exact else rule, study.sample.tree)


def _polished_on_all(study: Study, delta: np.ndarray) -> np.ndarray:
    """Aims the rare edges too, which the search's smaller tree never took.

    Each that points astray mixes the rest of its strings into the wrong states' outputs.
    """
    tree = study.sample.tree
    if len(tree) <= SEARCH_NODES or study.limits.expired():
        return delta
    nodes = _POLISH_CELLS // (len(delta) + 2 * tree.num_symbols)
    search = Search(Objective(tree.thinned(study.rng, nodes)), study.limits.expired)
    return search.polish(search.objective.fit(delta), _POLISH_ROUNDS)[0].delta


def _refined_by(study: Study, rule: Rule, exact: Rule) -> Rule:
    """The rule's states, split so as to allow just what the model is known to allow."""
    if rule.minimize().key() == exact.key():
        return rule
    ours, theirs, allowed = rule.delta.tolist(), exact.delta.tolist(), exact.allowed.tolist()

    def successors(pair: tuple[int, int]) -> list[tuple[int, int]]:
        targets = zip(ours[pair[0]], theirs[pair[1]], allowed[pair[1]], strict=False)
        return [(q, r) if is_allowed else (0, 0) for q, r, is_allowed in targets]

    try:
        pairs, delta = explore((0, 0), successors, max_states=study.options.max_states)
    except StateLimitError:
        return exact
    return Rule(delta.astype(np.intp), exact.allowed[[r for _, r in pairs]], exact.endless)
