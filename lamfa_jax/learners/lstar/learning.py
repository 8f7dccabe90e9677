"""The loop of L*: a hypothesis, a counterexample, a larger table."""

from collections.abc import Callable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.equivalence import EquivalenceOracle
from lamfa_jax.learners.lstar.membership import MembershipOracle
from lamfa_jax.learners.lstar.smoothing import smoothed
from lamfa_jax.learners.lstar.table import ObservationTable
from lamfa_jax.results.result import Refutation
from lamfa_jax.results.summary import show_word

# Rounding may flip a few words that lie on the border. More than these mean a fickle network.
_MAX_DOUBTFUL, _MAX_CHANGED = 10, 2
_PATIENCE = 4  # Rounds on one counterexample, after which each round adds twice the suffixes.


class Learner:
    """Counterexample i refutes hypothesis i. That holds too when a limit interrupts `learn`."""

    def __init__(self, teacher: MembershipOracle, max_states: int, *, as_in_paper: bool) -> None:
        """The paper adds every prefix of a counterexample, and smooths no hypothesis."""
        self.teacher, self.as_in_paper = teacher, as_in_paper
        self._accepts_empty = teacher.labels([""])  # Asked now, while there is surely time.
        self.table = ObservationTable(teacher, max_states)
        self.hypotheses: list[DFA] = []
        self.counterexamples: list[Code] = []
        self.refutations: list[Refutation] = []
        self._asked_again = self._changed = 0

    def learn(self, oracle: EquivalenceOracle, on_refuted: Callable[[], None]) -> None:
        """Returns when the oracle finds nothing."""
        try:
            self._propose(self.table.hypothesis())
        finally:
            if not self.hypotheses:  # A limit came before the first table was full.
                delta = np.zeros((1, len(self.teacher.symbols)), int)
                self.hypotheses.append(DFA(self.teacher.symbols, delta, self._accepts_empty))
        last, repeats = None, 0
        while found := oracle.counterexample(self.hypotheses[-1]):
            word, check = found
            last, repeats = word, repeats + 1 if word == last else 0
            self._refute(word, check)
            if not repeats:
                self._confirm(word)
            on_refuted()
            if (better := self._refined(word, (1 << max(repeats - _PATIENCE, 0)) - 1)) is not None:
                self._propose(better)
                continue
            del self.counterexamples[-1], self.refutations[-1]
            oracle.doubtful.add(word)
            if len(oracle.doubtful) > _MAX_DOUBTFUL:
                raise self._unsteady(word)

    def _confirm(self, word: Code) -> None:
        """Asks again about the newest counterexample, alone."""
        self._asked_again += 1
        if self.teacher.fresh_labels([word])[0] != self.refutations[-1].accepted:
            self.teacher.audit(recent=True)
            # The same batch gives the same answer. If this is rare, it is rounding.
            self._changed += 1
            if self._changed > max(_MAX_CHANGED, self._asked_again / 3):
                raise self._unsteady(word)

    def _unsteady(self, word: Code) -> ValueError:
        shown = show_word(codes.decode(word, self.teacher.symbols), self.teacher.symbols)
        return ValueError(
            f"the network changed its answer about several words, most recently near {shown}; "
            "a label must not depend on earlier calls, or on the rest of its batch"
        )

    def _propose(self, dfa: DFA) -> None:
        try:
            found = None if self.as_in_paper else smoothed(dfa, self.teacher)
            if found and not any(_same(found[0], earlier) for earlier in self.hypotheses):
                self.hypotheses.append(found[0])
                self._refute(found[1], "table")
        finally:
            self.hypotheses.append(dfa)

    def _refute(self, word: Code, check: str) -> None:
        label = not codes.accepted(self.hypotheses[-1], [word])[0]
        seconds = self.teacher.clock.seconds
        self.counterexamples.append(word)
        self.refutations.append(Refutation(accepted=label, found_by=check, seconds=seconds))

    def _refined(self, word: Code, extra_suffixes: int) -> DFA | None:
        """The next hypothesis, or None if the network's answers about `word` contradict each other.

        That can happen only once the cache has been emptied, and a label is computed anew.
        """
        while True:
            before = self.table.num_rows
            if self.as_in_paper:
                self.table.add_prefixes(word)
            else:
                self.table.add_suffix(word, min(extra_suffixes, len(word)))
            better = self.table.hypothesis()
            if self.table.num_rows == before:
                return None
            # With one suffix at a time, a state may be split and the language stay the same.
            if not _same(better, self.hypotheses[-1]):
                return better


def _same(first: DFA, second: DFA) -> bool:
    """Minimal automata of one language have one table."""
    same_labels = np.array_equal(first.accepting, second.accepting)
    return same_labels and np.array_equal(first.delta, second.delta)
