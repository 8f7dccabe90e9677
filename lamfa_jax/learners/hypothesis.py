"""A hypothesis is a `PDFA`: a table, the steps that each state allows, and their odds."""

import dataclasses

import numpy as np

from lamfa_jax.automata.explore import access_words, distance_to, explore
from lamfa_jax.automata.partition import equivalence_classes
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.teachers.teacher import Teacher

SMALLEST_PROB = 1e-9  # Of any step of a hypothesis, so that every word has a finite score.


def normalized(rows: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Rows scaled to sum to 1, with no entry much below `floor`."""
    rows = rows.astype(np.float64)
    rows = np.maximum(rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1e-300), floor)
    return rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1e-300)


def make_pdfa(teacher: Teacher, delta: np.ndarray, allowed: np.ndarray, odds: np.ndarray) -> PDFA:
    """A state with no `odds` ([Q, S + 1]) takes its allowed steps evenly."""
    odds = np.where(odds.any(axis=1, keepdims=True), odds, allowed).astype(np.float64)
    probs, allowed = normalized(odds, SMALLEST_PROB), allowed.copy()
    if teacher.endless:
        probs[:, -1], allowed[:, -1] = 0, False
    stream_length = teacher.max_len if teacher.endless else None
    return PDFA(teacher.vocabulary.symbols, delta, normalized(probs), allowed, stream_length)


def soft_counts(tree: PrefixTree, delta: np.ndarray) -> np.ndarray:
    """[Q, S + 1] the model's next-step distributions, summed over each state's visits."""
    return sum_rows(tree.states(delta), tree.probs, len(delta), tree.visits)


def minimized(pdfa: PDFA) -> PDFA:
    """The fewest states that allow the same steps. Equal rules give equal tables."""
    sink, usable = pdfa.num_states, pdfa.allowed[:, :-1]
    total = np.pad(np.where(usable, pdfa.delta, sink), ((0, 1), (0, 0)), constant_values=sink)
    block = equivalence_classes(total, np.append(pdfa.allowed[:, -1].astype(int), 2))
    member = np.unique(block, return_index=True)[1]
    rows = np.where(total == sink, block[0], block[total])[member].tolist()
    blocks, delta = explore(int(block[0]), rows.__getitem__, max_states=len(rows))
    kept = member[blocks]
    return dataclasses.replace(
        pdfa, delta=delta, probs=pdfa.probs[kept], allowed=pdfa.allowed[kept]
    )


def same_rule(first: PDFA, second: PDFA) -> bool:
    """For two minimized hypotheses."""
    return np.array_equal(first.delta, second.delta) and np.array_equal(
        first.allowed, second.allowed
    )


def accepting(pdfa: PDFA) -> np.ndarray:
    """[Q] with no end token, every allowed prefix is a word."""
    return pdfa.allowed[:, -1] | (pdfa.stream_length is not None)


def to_end(pdfa: PDFA) -> np.ndarray:
    """[Q] the fewest symbols that finish a word from each state, or infinity."""
    return distance_to(accepting(pdfa), pdfa.delta, pdfa.allowed[:, :-1])


def access(pdfa: PDFA) -> dict[int, tuple[int, ...]]:
    """A shortest allowed prefix to each state that has one."""
    return access_words(pdfa.delta, pdfa.allowed[:, :-1])


def longest_prefix(pdfa: PDFA) -> float:
    """The length of the longest prefix that it allows, or infinity."""
    going, length = np.ones(pdfa.num_states, bool), 0
    while (further := (going[pdfa.delta] & pdfa.allowed[:, :-1]).any(axis=1))[0]:
        if np.array_equal(going, further):
            return np.inf
        going, length = further, length + 1
    return length


def is_cyclic(pdfa: PDFA) -> bool:
    return longest_prefix(pdfa) == np.inf


def ending_at(pdfa: PDFA, length: int) -> PDFA:
    """The words of `length` symbols that an automaton of a stream allows."""
    rows = pdfa.delta.tolist()

    def successors(node: tuple[int, int]) -> list[tuple[int, int]]:
        state, position = node
        return [(q, position + 1) if position + 1 < length else (0, length) for q in rows[state]]

    nodes, delta = explore((0, 0), successors, max_states=pdfa.num_states * length + 1)
    states, positions = np.array(nodes).T
    over, stop = (positions == length)[:, None], np.arange(len(pdfa.symbols) + 1) == len(rows[0])
    probs = normalized(np.where(over, stop, pdfa.probs[states]), SMALLEST_PROB)
    return PDFA(pdfa.symbols, delta, probs, np.where(over, stop, pdfa.allowed[states]))


def path(delta: np.ndarray, word: tuple[int, ...]) -> list[int]:
    """The state after each prefix of a word."""
    states = [0]
    for symbol in word:
        states.append(int(delta[states[-1], symbol]))
    return states
