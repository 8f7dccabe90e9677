"""Words that show what state an automaton is in."""

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import distance_to
from lamfa_jax.teachers.calls import Clock


def separating_suffix(dfa: DFA, first: int, second: int, clock: Clock) -> Code:
    """A shortest word that just one of two states of a minimal automaton accepts."""
    words = {(first, second): ""}
    queue = [(first, second)]
    for pair in queue:
        if dfa.accepting[pair[0]] != dfa.accepting[pair[1]]:
            return words[pair]
        clock.check()
        onward = zip(dfa.delta[pair[0]].tolist(), dfa.delta[pair[1]].tolist(), strict=True)
        for symbol, target in enumerate(onward):
            if target not in words and target[0] != target[1]:
                words[target] = words[pair] + codes.encode([symbol])
                queue.append(target)
    raise ValueError(f"states {first} and {second} accept the same words")


def completions(dfa: DFA, goal: np.ndarray) -> list[Code]:
    """From each state, a shortest word to one in `goal` ([Q] bool), or else the empty word."""
    distance = distance_to(goal, dfa.delta)
    best = distance[dfa.delta].argmin(axis=1).tolist()
    words = [""] * len(distance)
    for state in np.argsort(distance, kind="stable").tolist():
        if 0 < distance[state] < np.inf:
            words[state] = codes.encode([best[state]]) + words[dfa.delta[state, best[state]]]
    return words
