"""Learns a rule by questioning the model, one new state for each conflict.

This is an observation table in the manner of L*, with Rivest and Schapire's choice of
one suffix per counterexample. An edge goes to the state whose answers are *nearest*
to its own, so a few wrong answers from a noisy model add no states.
"""

import numpy as np

from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.recall import Recall
from lamfa_jax.learners.rule import Conflict, Prefix, Rule
from lamfa_jax.learners.study import Study

Test = tuple[Prefix, int]  # A suffix, and a step after it. The model passes if it allows them all.


class Learner:
    """Rows are prefixes: those of the states, and those of the edges that the model allows."""

    def __init__(self, study: Study, horizon: float) -> None:
        self._teacher = teacher = study.teacher
        self._cut = study.cut
        self.recall = Recall(teacher, study.sample.tree)
        self.met_undecided = False  # Whether any answer hung on a probability near the cut.
        self._horizon = min(horizon, teacher.max_len + 1)
        self._prefixes: list[Prefix] = []
        self._tests: list[Test] = []
        self._allows = np.zeros((0, teacher.num_symbols + 1), bool)  # [rows, S + 1]
        self._answers = np.zeros((0, 0), np.float32)  # [rows, tests]: 1, -1, or 0 if unknown.
        self._states: list[int] = []  # The row of each state.
        self._edges: list[np.ndarray] = []  # For each state, [S] the row of each edge, or 0.
        self._add_rows([()])
        self._promote(0)
        self.rule = self._hypothesis()

    def contradicts(self, conflict: Conflict) -> bool:
        """Whether the current rule still has this conflict."""
        state = self.rule.run(conflict.prefix)[-1]
        return bool(self.rule.allowed[state, conflict.column] != conflict.model_allows)

    def refine(self, conflict: Conflict) -> bool:
        """Adds a state where the conflict's prefix first goes astray. False if none is found."""
        prefix, states = conflict.prefix, self.rule.run(conflict.prefix)
        # Swap ever more of the prefix for its state's own. Somewhere the model's answer flips.
        questions = [
            (self._prefixes[self._states[state]] + prefix[i:], conflict.column)
            for i, state in enumerate(states)
        ]
        passes = self._ask(questions) > 0
        for i in np.flatnonzero(passes[:-1] != passes[1:])[::-1]:
            row = int(self._edges[states[i]][prefix[i]])
            if row not in self._states:
                self._add_test((prefix[i + 1 :], conflict.column))
                self._promote(row)
                self.rule = self._hypothesis()
                return True
        return False

    def _hypothesis(self) -> Rule:
        # What follows a prefix directly is surer than any longer test, so it counts double.
        columns = np.concatenate([np.where(self._allows, 1.5, -1.5), self._answers], axis=1)
        columns = columns.astype(np.float32)
        own = columns[self._states]
        differences = np.abs(columns) @ np.abs(own).T - columns @ own.T
        # On a tie, prefer the state with more evidence in its favour.
        nearest = (differences - 1e-3 * (np.abs(own).mean(axis=1))).argmin(axis=1)
        nearest[self._states] = np.arange(len(self._states))
        delta = nearest[np.stack(self._edges)]
        return Rule(delta, self._allows[self._states], self._teacher.endless)

    def _promote(self, row: int) -> None:
        prefix = self._prefixes[row]
        symbols = np.flatnonzero(self._allows[row, :-1] & (len(prefix) < self._teacher.max_len))
        edges = np.where(self._allows[row, :-1], row, 0)  # Past max_len, an edge can only loop.
        edges[symbols] = len(self._prefixes) + np.arange(len(symbols))
        self._states.append(row)
        self._edges.append(edges)
        self._add_rows([(*prefix, symbol) for symbol in symbols.tolist()])

    def _add_rows(self, prefixes: list[Prefix]) -> None:
        allows = self.recall.after(Words.of(prefixes, self._teacher.max_len)) > self._cut.value
        self._prefixes += prefixes
        self._allows = np.concatenate([self._allows, allows])
        rows = np.arange(len(self._prefixes) - len(prefixes), len(self._prefixes))
        self._answers = np.concatenate([self._answers, self._answer(rows, self._tests)])

    def _add_test(self, test: Test) -> None:
        if test[0] and test not in self._tests:
            self._tests.append(test)
            column = self._answer(np.arange(len(self._prefixes)), [test])
            self._answers = np.concatenate([self._answers, column], axis=1)

    def _answer(self, rows: np.ndarray, tests: list[Test]) -> np.ndarray:
        """[rows, tests]. A test whose first step is known to be forbidden is not asked."""
        answers = np.full((len(rows), len(tests)), -1, np.float32)
        open_rows, open_tests = np.nonzero(self._allows[rows][:, [test[0][0] for test in tests]])
        questions = [
            (self._prefixes[row] + tests[test][0], tests[test][1])
            for row, test in zip(rows[open_rows].tolist(), open_tests.tolist(), strict=True)
        ]
        answers[open_rows, open_tests] = self._ask(questions)
        return answers

    def _ask(self, questions: list[Test]) -> np.ndarray:
        """1 where the model allows every step of a word and the step after it, or else -1.

        The answer is 0 past `max_len`, and for a refusal that may be due to length alone.
        """
        if not questions:
            return np.zeros(0, np.float32)
        whole = Words.of([(*word, column) for word, column in questions], 2**15)
        steps, lengths = whole.symbols, np.minimum(whole.lengths - 1, self._teacher.max_len)
        taken = self.recall.along(steps, lengths, self._cut.value)
        inside = np.arange(steps.shape[1]) <= lengths[:, None]
        refused = (taken <= self._cut.value) & inside
        decisive = inside & (np.cumsum(refused, axis=1) <= refused)
        self.met_undecided |= bool((self._cut.undecided(taken) & decisive).any())
        at = refused.argmax(axis=1)
        lengthens = steps[np.arange(len(steps)), at] != self._teacher.num_symbols
        in_time = at + lengthens <= self._horizon
        return np.where(refused.any(axis=1), -1.0 * in_time, lengths == whole.lengths - 1)
