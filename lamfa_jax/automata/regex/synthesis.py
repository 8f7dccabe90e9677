"""From a DFA to a short regex: several views of the language compete under a budget."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Iterator

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import Budget, OutOfStepsError, StateLimitError
from lamfa_jax.automata.pattern import MAX_NESTING
from lamfa_jax.automata.regex import decompose
from lamfa_jax.automata.regex.algebra import Algebra
from lamfa_jax.automata.regex.elimination import SOURCE, TARGET, Elimination, Graph, rearranged
from lamfa_jax.automata.regex.tree import EMPTY_WORD, NOTHING, Regex
from lamfa_jax.automata.spelling import brackets
from lamfa_jax.checks import check_count

MAX_LENGTH = 2_000
MAX_STEPS = 600_000
_POLISH_STEPS = 60_000  # For trying neighbours of the best elimination order.
_MAX_PARTS = 24


@dataclasses.dataclass(frozen=True)
class RegexResult:
    """A pattern, or None and the reason. With a pattern, `reason` says how to spell a word."""

    pattern: str | None
    reason: str | None = None


def to_regex(dfa: DFA, max_length: int = MAX_LENGTH) -> RegexResult:
    r"""A short regex that `re.fullmatch` reads as exactly the DFA's language.

    Words are written as `spell` writes them. The empty language is `[^\s\S]`, and that of
    the empty word alone `()`. The search counts steps, not time, so equal languages over
    the same symbols give the same result. It need not find the shortest regex.
    """
    if not isinstance(dfa, DFA):
        raise ValueError(f"to_regex takes a DFA, not a {type(dfa).__name__}")
    check_count("max_length", max_length, 1)
    small = dfa.minimize()
    search = _Search(small, max_length)
    tree = search.best()
    if tree is None or search.length(tree) > max_length:
        return RegexResult(
            None,
            f"no regex of at most {max_length:,} characters was found "
            f"for this automaton of {small.num_states:,} states",
        )
    opening, closing = brackets(dfa.symbols)
    note = (
        f"some symbols begin with others, so write each symbol of a word between {opening} "
        f"and {closing}, with nothing in between"
    )
    return RegexResult(search.algebra.printer(tree).text, note if opening else None)


class _Search:
    """Finds regexes for DFAs whose columns are classes of symbols that behave alike."""

    def __init__(self, dfa: DFA, max_length: int) -> None:
        classes: dict[bytes, list[int]] = {}
        for index, column in enumerate(dfa.delta.T):
            classes.setdefault(column.tobytes(), []).append(index)
        firsts = [indices[0] for indices in classes.values()]
        self.masks = [sum(1 << index for index in indices) for indices in classes.values()]
        self.dfa = DFA(tuple(map(str, firsts)), dfa.delta[:, firsts], dfa.accepting)
        self.limit = max_length
        self.budget = Budget(MAX_STEPS)
        self.algebra = Algebra(dfa.symbols, self.budget)

    def length(self, tree: Regex) -> int:
        return len(self.algebra.printer(tree).text)

    def best(self) -> Regex | None:
        if not self.dfa.accepting.any():
            return NOTHING
        return self._shortest(self._candidates())

    def _shortest(self, candidates: Iterator[Regex | None]) -> Regex | None:
        """The best of those that come before the budget runs out."""
        found = []
        with contextlib.suppress(OutOfStepsError):
            for tree in candidates:
                if tree and self.algebra.printer(tree).nesting <= MAX_NESTING:
                    found.append(tree)
        return min(found, key=self._effort, default=None)

    def _effort(self, tree: Regex) -> tuple[bool, int, int]:
        """Ranks regexes for a reader: a group costs extra, and is better met late."""
        text = self.algebra.printer(tree).text
        return len(text) > self.limit, len(text) + 2 * text.count("("), -text.find("(")

    def _candidates(self) -> Iterator[Regex | None]:
        with self.budget.share(0.7):
            whole = self._unambiguous(self.dfa)
        yield whole
        self.budget.spend(self.dfa.delta.size)
        cuts = decompose.cuts(self.dfa)
        if len(cuts) > _MAX_PARTS:
            cuts = cuts[:1]
        head: Regex = EMPTY_WORD
        for start, end in itertools.zip_longest(cuts, cuts[1:]):
            tail = decompose.between(self.dfa, start, None, self.budget) if start else self.dfa
            if padded := self._padded(tail):
                yield self.algebra.concat(head, padded)
            if len(cuts) > 1:
                part = self._unambiguous(decompose.between(self.dfa, start, end, self.budget))
                if part is None:
                    return
                head = self.algebra.concat(head, part)
        if len(cuts) > 1:
            yield head

    def _padded(self, dfa: DFA) -> Regex | None:
        """The form B* core A*, as in `[ab]*abb[ab]*`.

        Only here can a word match in several ways, one for each place of the core. The form
        is never nested or repeated, so backtracking stays polynomial.
        """
        with self.budget.share(0.5), contextlib.suppress(StateLimitError):
            before, after = decompose.free_ends(dfa, self.budget)
            if before or after:
                core = decompose.core(dfa, before, after, 20 * len(dfa.delta), self.budget)
                if middle := self._unambiguous(core):
                    return self.algebra.concat(self._any(before), middle, self._any(after))
        return None

    def _any(self, columns: list[int]) -> Regex:
        if not columns:
            return EMPTY_WORD
        mask = sum(self.masks[column] for column in columns)
        return self.algebra.repeat(self.algebra.one_of(mask), 0, None)

    def _unambiguous(self, dfa: DFA) -> Regex | None:
        """The best regex by state elimination, on the DFA or on that of its reverse."""
        found = []
        with self.budget.share(0.7):
            found.append(self._shortest(self._eliminations(dfa, backwards=False)))
        with contextlib.suppress(StateLimitError):
            mirror = decompose.reverse(dfa, 2 * len(dfa.delta) + 8, self.budget)
            found.append(self._shortest(self._eliminations(mirror, backwards=True)))
        return self._shortest(iter(found))

    def _eliminations(self, dfa: DFA, backwards: bool) -> Iterator[Regex | None]:
        """Regexes from greedy orders and then from the best one's neighbours."""
        graph = self._graph(dfa)
        graph = (graph.flipped() if backwards else graph).contracted(self.algebra)
        necks = frozenset(decompose.bottlenecks(dfa)[0])
        limit, best, tried = self.limit, None, set()
        for last, direction in itertools.product((necks, frozenset[int]()), (-1, 1)):
            run = Elimination(graph, self.algebra, limit)
            tree = run.run(run.cheapest_first(last, direction))
            tried.add(tuple(run.order))
            yield tree
            if tree and (best is None or self.length(tree) < limit):
                limit, best = self.length(tree), tuple(run.order)
            if len(graph.states) < 2:
                return
        rng, enough = random.Random(0), self.budget.left - _POLISH_STEPS
        for _ in range(len(graph.states) ** 2):
            if best is None or self.budget.left < enough:
                return
            order = rearranged(best, rng)
            self.budget.spend(2 + len(order) // 20)
            if order not in tried:
                tried.add(order)
                tree = Elimination(graph, self.algebra, limit).run(order)
                yield tree
                if tree and self.length(tree) <= limit:
                    limit, best = self.length(tree), order

    def _graph(self, dfa: DFA) -> Graph:
        self.budget.spend(len(dfa.delta) + dfa.delta.size // 3)
        count = dfa.num_states
        masks: dict[tuple[int, int], int] = {}
        for source, row in enumerate(dfa.delta[:count].tolist()):
            for target, mask in zip(row, self.masks, strict=True):
                if target < count:
                    masks[source, target] = masks.get((source, target), 0) | mask
        self.budget.spend(len(masks))
        edges = {pair: self.algebra.one_of(mask) for pair, mask in masks.items()}
        edges[SOURCE, 0] = EMPTY_WORD
        edges.update({(q, TARGET): EMPTY_WORD for q in dfa.accepting.nonzero()[0].tolist()})
        return Graph(list(range(count)), edges)
