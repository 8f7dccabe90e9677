"""Tells a length limit that is part of a rule from one that came with the training data.

`[a-z]{1,16}` is a rule. "An even number of 0s, in at most 9 symbols" is a rule and an
accident of its training strings. In both, the model forbids longer words.
"""

import numpy as np

from lamfa_jax.automata.explore import explore
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.answer import STATE_PRICE
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.rule import Rule

_FEW_STATES = 8
_NO_DRIFT = 0.002  # Nats per step.


def up_to(rule: Rule, length: int) -> Rule:
    """The minimal rule for the words of at most `length` symbols."""
    rows = rule.delta.tolist()
    nodes, delta = explore(
        (0, 0),
        lambda node: [(q, min(node[1] + 1, length)) for q in rows[node[0]]],
        max_states=len(rule) * (length + 1) + 1,
    )
    states, positions = np.array(nodes).T
    allowed = rule.allowed[states]
    allowed[:, :-1] &= positions[:, None] + 1 + rule.to_end[rule.delta[states]] <= length
    return Rule(delta.astype(np.intp), allowed, rule.endless).minimize()


def is_part_of_rule(tree: PrefixTree, looping: Rule, limited: Rule, *, exact: bool) -> bool:
    """Whether to answer with `limited`, which spells out the limit that `looping` ignores.

    `exact` says that the model follows `limited` without a fault.
    """
    extra = len(limited) - len(looping)
    if extra <= max(len(looping), _FEW_STATES):
        return True
    if limited.cyclic or extra > limited.longest:
        return False  # The counter multiplies the rule's states, rather than adding one chain.
    if _gain(tree, looping, limited) > STATE_PRICE * extra:
        return True
    # A model whose longer strings were filtered out grows ever keener to stop as it nears the
    # limit. One that has the limit as its rule does not.
    early = tree.subtree(tree.depth <= max(limited.longest - len(looping), 0))
    return exact and _gain(early, looping, limited) < _NO_DRIFT * early.visits.sum()


def _gain(tree: PrefixTree, smaller: Rule, larger: Rule) -> float:
    objective = Objective(tree)
    return objective.fit(smaller.delta).kl - objective.fit(larger.delta).kl
