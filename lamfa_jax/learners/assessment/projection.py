"""Hidden states in two dimensions, for a picture."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.results.result import HiddenState

MAX_POINTS = 600


def project_hidden_states(tree: PrefixTree, dfa: DFA) -> tuple[HiddenState, ...]:
    """The first two principal components of some prefixes that the DFA allows.

    A model that returns logits alone is shown by the roots of its probabilities.
    """
    points = np.sqrt(tree.probs) if tree.features is None else tree.features
    states = tree.states(dfa.delta)[: len(points)]
    nodes = np.flatnonzero(dfa.live[states])
    if not len(nodes):
        return ()
    # Drawn by visits, without replacement.
    keys = np.random.default_rng(0).exponential(size=len(nodes)) / tree.visits[nodes]
    nodes = np.sort(nodes[np.argsort(keys)[:MAX_POINTS]])
    centred = points[nodes].astype(np.float64) - points[nodes].mean(axis=0)
    left, scales, _ = np.linalg.svd(centred, full_matrices=False)
    plane = np.pad(left * scales, ((0, 0), (0, 1)))[:, :2] / (np.abs(centred).max() or 1)
    return tuple(
        HiddenState(x=round(x, 4), y=round(y, 4), state=state)
        for (x, y), state in zip(plane.tolist(), states[nodes].tolist(), strict=True)
    )
