"""The rule behind a hypothesis that has already taken in some of the network's faults.

A fault in a short word enters the table before the rule is whole, and then no table ever
gives the rule. Such a fault makes a state that is almost another one, so those are merged.
"""

import itertools

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.conformance import access_codes
from lamfa_jax.learners.lstar.membership import MembershipOracle

MAX_STATES = 40  # A larger hypothesis has too many states for so few suffixes to tell apart.
_SUFFIXES = 64
_NEAR = 0.15  # Differing labels, as a share of the rarer label.
_MOST_WRONG = 0.03  # Of the labels, for the merged automaton to pass for the rule.


def smoothed(dfa: DFA, teacher: MembershipOracle) -> tuple[DFA, Code] | None:
    """A smaller automaton that fits almost as well, and a word that refutes it."""
    size = len(dfa.delta)
    suffixes = list(itertools.chain(*codes.by_length(len(dfa.symbols), _SUFFIXES)))
    if not 1 < size <= MAX_STATES or len(suffixes) * _NEAR < 2:
        return None
    access = access_codes(dfa)
    labels = teacher.table(access, suffixes)
    first, second = labels[:, None], labels[None]
    rarer = np.minimum((first | second).sum(axis=2), (~first | ~second).sum(axis=2))
    near = (first != second).sum(axis=2) < _NEAR * rarer
    # Many edges lead to a state of the rule, and few to that of a fault.
    ranked = np.argsort(-np.bincount(dfa.delta.ravel(), minlength=size), kind="stable").tolist()
    into: dict[int, int] = {}
    for state in ranked:
        into[state] = next((kept for kept in into.values() if near[state, kept]), state)
    if len(set(into.values())) == size:
        return None
    merged = np.array([into[state] for state in range(size)])
    smaller = DFA(dfa.symbols, dfa.delta[merged], dfa.accepting[merged]).minimize()
    words = [prefix + suffix for prefix in access for suffix in suffixes]
    differs = codes.accepted(smaller, words) != labels.ravel()
    wrong = codes.shortest_first(words[index] for index in np.flatnonzero(differs))
    if not wrong or differs.mean() > _MOST_WRONG:
        return None
    return smaller, next((word for word in wrong if word), "")  # The empty word says the least.
