"""Follows the network to state vectors that are unlike any state of the hypothesis.

No blind test spells `.co.uk`, but a network that is partway through it is somewhere new.
"""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.conformance import access_codes
from lamfa_jax.learners.lstar.state_graph import StateGraph

_FAR = 0.5  # As a share of the distance between the two nearest states of the hypothesis.
_MOST_NUMBERS = 4_000_000  # In the vectors of all the words, or in their distances.


def far_counterexample(dfa: DFA, teacher: StateGraph, rounds: int) -> Code | None:
    """In each round, extends the word whose vector is farthest from all those extended before."""
    words, width = access_codes(dfa), len(teacher.letters)
    room = _MOST_NUMBERS // (width * max(teacher.state_size, len(words))) - len(words)
    if (rounds := min(rounds, room)) < 1:
        return None
    centres = teacher.states(words)[0]
    between = _squared_distances(centres, centres)
    np.fill_diagonal(between, np.inf)
    threshold = _FAR**2 * between.min() if len(words) > 1 else 0.0
    reached: list[Code] = []
    vectors, distances = centres[:0], np.zeros(0)
    for _ in range(rounds):
        onward = [word + letter for word in words for letter in teacher.letters]
        new, labels = teacher.states(onward)
        if (wrong := labels != codes.accepted(dfa, onward)).any():
            return onward[int(wrong.argmax())]
        reached, vectors = reached + onward, np.concatenate([vectors, new])
        nearest = _squared_distances(vectors[-len(new) :], centres).min(axis=1)
        distances = np.concatenate([distances, nearest])
        farthest = int(distances.argmax())
        if distances[farthest] <= threshold:
            break
        words, centres = [reached[farthest]], np.concatenate([centres, vectors[farthest, None]])
        distances = np.minimum(distances, np.square(vectors - vectors[farthest]).sum(axis=1))
    return None


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    return np.maximum(lengths - 2 * first @ second.T, 0)
