"""Known automata on which to measure extraction."""

import string

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.teachers.known import uniform_walk

RARE = 1e-5
DEEPEST_FAULT = 12


def divisible_by(modulus: int) -> DFA:
    """Binary numbers, most significant digit first; the empty string is 0."""
    states = np.arange(modulus)
    return DFA(("0", "1"), (2 * states[:, None] + [0, 1]) % modulus, states == 0).minimize()


def random_dfa(rng: np.random.Generator, states: tuple[int, int], symbols: tuple[int, int]) -> DFA:
    """Uniform successors, 30% of edges missing, 30% of states accepting, then minimised.

    The two sizes are drawn once from their inclusive ranges. The table is drawn
    again until its minimal form has at least the range's smallest number of states.
    """
    size, width = int(rng.integers(*states, endpoint=True)), rng.integers(*symbols, endpoint=True)
    while True:
        delta = np.where(
            rng.random((size, width)) < 0.3, size, rng.integers(size, size=(size, width))
        )
        delta = np.vstack([delta, np.full(width, size)])
        accepting = np.append(rng.random(size) < 0.3, False)
        dfa = DFA(tuple(string.ascii_lowercase[:width]), delta, accepting).minimize()
        if dfa.num_states >= states[0]:
            return dfa


def plant_fault(rng: np.random.Generator, dfa: DFA) -> tuple[DFA, tuple[str, ...]] | None:
    """A copy that takes one wrong edge at the end of one rare prefix, and that prefix.

    Fewer than 1 in 100,000 samples take the edge. None if 200 random walks found no
    such prefix within 12 symbols.
    """
    walk = uniform_walk(dfa)
    for _ in range(200):
        path, chance = [0], 1.0
        columns: list[int] = []
        while chance >= RARE and len(columns) < DEEPEST_FAULT and walk.allowed[path[-1], :-1].any():
            columns.append(int(rng.choice(np.flatnonzero(walk.allowed[path[-1], :-1]))))
            chance *= walk.probs[path[-1], columns[-1]]
            path.append(int(dfa.delta[path[-1], columns[-1]]))
        if chance < RARE:
            # The prefix gets states of its own, so that no other prefix meets the fault.
            size = len(columns)
            delta = np.vstack([dfa.delta[path[:-1]], dfa.delta]) + size
            wrong = rng.choice(np.setdiff1d(np.flatnonzero(dfa.live), path[-1:]))
            delta[np.arange(size), columns] = [*range(1, size), wrong + size]
            accepting = np.append(dfa.accepting[path[:-1]], dfa.accepting)
            prefix = tuple(dfa.symbols[column] for column in columns)
            return DFA(dfa.symbols, delta, accepting).minimize(), prefix
    return None


def brackets(depth: int) -> DFA:
    """Balanced brackets, nested at most `depth` deep."""
    edges = {(level, "("): level + 1 for level in range(depth)}
    edges |= {(level + 1, ")"): level for level in range(depth)}
    return DFA.from_edges("()", edges, [0]).minimize()


def equal_runs(longest: int) -> DFA:
    """aⁿbⁿ for n from 1 to `longest`. State n has read n a's; `longest + 1 + n` owes n b's."""
    done = longest + 1
    edges = {(n, "a"): n + 1 for n in range(longest)}
    edges |= {(n, "b"): done + n - 1 for n in range(1, longest + 1)}
    edges |= {(done + n, "b"): done + n - 1 for n in range(1, longest)}
    return DFA.from_edges("ab", edges, [done]).minimize()


def uhl(number: int) -> PDFA:
    """The three "unbounded history languages" of Weiss, Goldberg and Yahav (2019)."""
    if number == 1:
        delta = np.tile((np.arange(9)[:, None] + 1) % 9, 2)
        steps = np.where(np.isin(np.arange(9), [1, 4, 8])[:, None], [0.15, 0.75], [0.75, 0.15])
    elif number == 2:
        delta = np.tile((np.arange(5)[:, None] + 1) % 5, 5)
        steps = 1 / 11 + 0.5 * np.eye(5)
    else:
        delta = np.arange(4)[:, None] ^ [1, 2]
        steps = np.where(np.arange(4)[:, None] == 3, [0.425, 0.525], [0.525, 0.425])
    probs = np.column_stack([steps, 1 - steps.sum(axis=1)])
    return PDFA(tuple(map(str, range(steps.shape[1]))), delta, probs, probs > 0)
