"""Gives a rule its probabilities."""

import numpy as np

from lamfa_jax.automata.explore import explore
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners.objective import SMALLEST_PROB, normalized
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import Study


def soft_counts(tree: PrefixTree, delta: np.ndarray) -> np.ndarray:
    """[Q, S + 1] the model's next-step distributions, summed over each state's visits."""
    return sum_rows(tree.states(delta), tree.probs, len(delta), tree.visits)


def fit_pdfa(study: Study, rule: Rule, tree: PrefixTree) -> PDFA:
    """Fits the outputs to `tree`. The model is asked about states that the tree never visits."""
    totals = soft_counts(tree, rule.delta)
    unseen = [state for state in rule.access if not totals[state].any()]
    words = Words.of([rule.access[state] for state in unseen], study.teacher.max_len)
    for rows, probs in study.teacher.read(words.symbols, words.lengths):
        totals[np.take(unseen, rows)] = probs[np.arange(len(rows)), words.lengths[rows], :-1]
    return make_pdfa(study, rule, totals)


def make_pdfa(study: Study, rule: Rule, totals: np.ndarray) -> PDFA:
    """The automaton whose outputs are the means of soft counts, kept above 0."""
    teacher = study.teacher
    probs = normalized(
        np.where(totals.any(axis=1, keepdims=True), totals, rule.allowed), SMALLEST_PROB
    )
    allowed = rule.allowed.copy()
    if teacher.endless:
        probs[:, -1], allowed[:, -1] = 0, False
    stream_length = teacher.max_len if teacher.endless else None
    return PDFA(teacher.vocabulary.symbols, rule.delta, normalized(probs), allowed, stream_length)


def rule_of(pdfa: PDFA) -> Rule:
    return Rule(pdfa.delta.astype(np.intp), pdfa.allowed, pdfa.stream_length is not None)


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
