"""A hardened automaton, and how far a sample bears it out."""

import dataclasses
import functools

import numpy as np

from lamfa_jax.automata.dfa import DFA, equivalence_classes
from lamfa_jax.automata.explore import access_words, distance_to, explore
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners import ablation
from lamfa_jax.learners.cut import Cut

Prefix = tuple[int, ...]  # Symbol indices.

# A model errs badly on a few long prefixes, which spoils a mean but not a quantile.
_ALLOWING_SHARE = 1 / 3


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """Which steps each state allows. Column S is stopping."""

    delta: np.ndarray  # [Q, S]
    allowed: np.ndarray  # [Q, S + 1] bool.
    endless: bool  # With no end token, every allowed prefix is a word.

    def __len__(self) -> int:
        return len(self.delta)

    @functools.cached_property
    def access(self) -> dict[int, Prefix]:
        """A shortest allowed prefix to each state that has one."""
        return access_words(self.delta, self.allowed[:, :-1])

    @functools.cached_property
    def to_end(self) -> np.ndarray:
        """[Q] the fewest symbols that finish a word from each state, or infinity."""
        return distance_to(self.allowed[:, -1] | self.endless, self.delta, self.allowed[:, :-1])

    @functools.cached_property
    def shortest_via(self) -> np.ndarray:
        """[Q, S + 1] the fewest symbols that a step commits to, itself included."""
        return np.pad(np.nan_to_num(self.to_end[self.delta] + 1, posinf=1), ((0, 0), (0, 1)))

    @functools.cached_property
    def even_share(self) -> np.ndarray:
        """[Q] the probability of each allowed step, were they equally likely."""
        return 1 / np.maximum(self.allowed.sum(axis=1), 1)

    @functools.cached_property
    def longest(self) -> int:
        """The length of the longest allowed prefix; the number of states if there is no longest."""
        going = np.ones(len(self), bool)
        for length in range(len(self)):
            before, going = going, (going[self.delta] & self.allowed[:, :-1]).any(axis=1)
            if not going[0]:
                return length
            if (going == before).all():
                break
        return len(self)

    @property
    def cyclic(self) -> bool:
        """Whether it allows prefixes of any length."""
        return self.longest == len(self)

    def ending(self, state: int) -> Prefix | None:
        """A shortest way to finish a word from `state`."""
        if np.isinf(self.to_end[state]):
            return None
        suffix = []
        while self.to_end[state]:
            closer = self.allowed[state, :-1] & (
                self.to_end[self.delta[state]] < self.to_end[state]
            )
            suffix.append(int(closer.argmax()))
            state = self.delta[state, suffix[-1]]
        return tuple(suffix)

    def run(self, prefix: Prefix, start: int = 0) -> list[int]:
        """The states before and after each symbol."""
        states = [start]
        for symbol in prefix:
            states.append(int(self.delta[states[-1], symbol]))
        return states

    def minimize(self) -> "Rule":
        """The same rule in its fewest states. Equal rules give equal tables."""
        looped = np.where(self.allowed[:, :-1], self.delta, len(self))
        looped = np.pad(looped, ((0, 1), (0, 0)), constant_values=len(self))
        labels = np.append(self.allowed[:, -1].astype(int), 2)
        block = equivalence_classes(looped, labels)
        member = np.unique(block, return_index=True)[1]
        rows = np.where(looped == len(self), block[0], block[looped])[member].tolist()
        blocks, delta = explore(int(block[0]), rows.__getitem__, max_states=len(rows))
        return Rule(delta.astype(np.intp), self.allowed[member[blocks]], self.endless)

    def key(self) -> bytes:
        """Equal for equal minimal rules."""
        return self.delta.tobytes() + self.allowed.tobytes()

    def to_dfa(self, symbols: tuple[str, ...]) -> DFA:
        delta = np.where(self.allowed[:, :-1], self.delta, len(self))
        delta = np.pad(delta, ((0, 1), (0, 0)), constant_values=len(self))
        return DFA(symbols, delta, np.append(self.allowed[:, -1] | self.endless, False)).minimize()


@dataclasses.dataclass(frozen=True)
class Conflict:
    """After `prefix`, which both allow, just one of model and rule allows step `column`."""

    prefix: Prefix
    column: int
    model_allows: bool
    prob: float = dataclasses.field(compare=False)  # The model's, of that step.


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """The probability of the steps on which a rule and a model conflict."""

    total: float  # Per string.
    leak: float  # The part of it that the model allows and the rule forbids.
    heaviest: float  # Of the likeliest single conflict.
    conflict: Conflict | None  # That conflict.
    count: int = 0  # Of the distinct conflicts.


class Votes:
    """What the model allows at each node of a tree."""

    def __init__(self, tree: PrefixTree, cut: Cut, endless: bool) -> None:
        self.tree = tree
        self.endless = endless
        self._cut = cut
        self.allows = tree.probs > cut.value
        self._binding = ~self.allows | (tree.probs >= cut.optional_below)

    def harden(self, delta: np.ndarray, share: float = _ALLOWING_SHARE) -> Rule:
        """Allows the steps that the model allows on more than `share` of a state's visits."""
        states = self.tree.states(delta)
        visits = np.bincount(states, self.tree.visits, len(delta))
        if not ablation.runs("votes"):
            totals = sum_rows(states, self.tree.probs, len(delta), self.tree.visits)
            return Rule(delta, totals > self._cut.value * visits[:, None], self.endless)
        votes = sum_rows(states, self.allows, len(delta), self.tree.visits)
        return Rule(delta, votes > share * visits[:, None], self.endless)

    def mismatch(self, rule: Rule, horizon: float = np.inf) -> Mismatch:
        """Weighs the conflicts, up to the first step on each path that the rule forbids.

        A step that only the model allows counts with its probability. One that only
        the rule allows counts as one of the state's equally likely steps, unless it
        would make the word longer than `horizon`.
        """
        tree = self.tree
        nodes, columns, at = self._conflicts(rule)
        leaks = self.allows[nodes, columns]
        steps = np.where(leaks, tree.probs[nodes, columns], rule.even_share[at])
        if horizon < np.inf:
            steps *= leaks | (tree.depth[nodes] + rule.shortest_via[at, columns] <= horizon)
        if not steps.any():
            return Mismatch(0.0, 0.0, 0.0, None)
        mass, singly = tree.visits[nodes] * steps, tree.reach[nodes] * steps
        top = singly.argmax()
        conflict = self._conflict(nodes[top], columns[top])
        total, leak = float(mass.sum()), float(mass[leaks].sum())
        return Mismatch(total, leak, float(singly[top]), conflict, int(np.count_nonzero(steps)))

    def shortest_conflicts(self, rule: Rule, count: int = 8) -> list[Conflict]:
        """Up to `count` in each direction."""
        nodes, columns, _ = self._conflicts(rule)
        leaks = self.allows[nodes, columns]
        chosen = [*np.flatnonzero(leaks)[:count], *np.flatnonzero(~leaks)[:count]]
        return [self._conflict(nodes[index], columns[index]) for index in chosen]

    def _conflicts(self, rule: Rule) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The node, step and state of each conflict, shortest first."""
        tree = self.tree
        states = tree.states(rule.delta)
        followed = tree.followed(states, rule.allowed)
        differs = (self.allows != rule.allowed.take(states, axis=0)) & self._binding
        nodes, columns = np.divmod(np.flatnonzero(differs), differs.shape[1])
        nodes, columns = nodes[followed[nodes]], columns[followed[nodes]]
        return nodes, columns, states[nodes]

    def _conflict(self, node: int, column: int) -> Conflict:
        allows, prob = self.allows[node, column], self.tree.probs[node, column]
        return Conflict(self.tree.word(node), int(column), bool(allows), float(prob))
