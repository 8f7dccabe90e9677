"""Asks the model which steps it allows."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.kernels.sampler import Sample
from lamfa_jax.learners import ablation
from lamfa_jax.learners.answers import Answers, worth_keeping
from lamfa_jax.learners.cuts import BLUR
from lamfa_jax.teachers.teacher import Teacher

Prefix = tuple[int, ...]  # Symbol indices.
Query = tuple[Sequence[Prefix], np.ndarray]  # Prefixes, and [K, L] suffixes to read after each.

CLASH = 1.5  # In nats: how far one step's margin varies between the prefixes of a state.
LOWEST_CUT = 1e-30  # Stands for 0, with room below it in float32.
BATCH_CELLS = 2**22  # Probabilities that are held at once: 16 MB.


class Oracle:
    """A step's *margin* is its log-probability less that of its cut, so positive if allowed.

    The model is `crisp` until a margin comes near 0. A network that drifts from allowing
    a step to forbidding it passes through such margins, and so a crisp model makes no slips.
    """

    def __init__(
        self,
        teacher: Teacher,
        cuts: np.ndarray,
        sample: Sample,
        expired: Callable[[], bool],
        *,
        flat: bool = False,
    ) -> None:
        self.teacher, self.cuts, self.expired = teacher, cuts, expired
        self.crisp = ablation.runs("crispness")
        self._log_cuts = np.log(cuts).astype(np.float32)
        self._flat, self._shift = flat, 0.0
        self._reader = Answers(teacher, sample.tree) if worth_keeping(teacher) else teacher
        legal = self.allowed_part(sample.tree)
        self._root = legal.subtree(legal.depth == 0)
        self.longest = int(legal.depth[-1])  # Of the model's own strings.
        self.notice(self.margins(legal.probs))

    @property
    def reach(self) -> int:
        """The longest word to learn from. Past its own lengths, a network's answers drift."""
        return self.teacher.max_len if self.crisp or not ablation.runs("reach") else self.longest

    def allowed_part(self, tree: PrefixTree) -> PrefixTree:
        tree = dataclasses.replace(tree, probs=self._levelled(tree.probs, tree.outside))
        allowed = (tree.step_probs > self.cuts[tree.symbol]) | (tree.depth == 0)
        return tree.subtree(tree.along_paths(np.logical_and, allowed))

    def conflicts(
        self, tree: PrefixTree, pdfa: PDFA, *, clear: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The node, step and state wherever both allow a prefix, and only one its next step.

        With `clear`, a noisy model's margins near 0 do not count.
        """
        states = tree.states(pdfa.delta)
        nodes, steps = np.nonzero((tree.probs > self.cuts) != pdfa.allowed[states])
        kept = tree.followed(states, pdfa.allowed)[nodes]
        if clear and not self.crisp:
            kept &= np.abs(self.margins(tree.probs)[nodes, steps]) >= 2 * BLUR
        return nodes[kept], steps[kept], states[nodes[kept]]

    def margins(self, probs: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(probs, np.float32(LOWEST_CUT / 1e6))) - self._log_cuts

    def centre_cuts(self, tree: PrefixTree, pdfa: PDFA) -> None:
        """Moves all cuts to the widest gap between the states' mean margins."""
        states, weights = tree.states(pdfa.delta), np.minimum(tree.visits, 1)
        totals = sum_rows(
            states, self.margins(tree.probs).clip(-2 * CLASH, 2 * CLASH), pdfa.num_states, weights
        )
        counts = np.bincount(states, weights, pdfa.num_states)
        means = totals[counts >= 1] / counts[counts >= 1, None] + self._shift
        levels = np.sort(np.append(means, [-CLASH, CLASH]).clip(-CLASH, CLASH))
        widest = np.diff(levels).argmax()
        change = float(levels[widest : widest + 2].mean()) - self._shift
        self._shift += change
        self._log_cuts, self.cuts = self._log_cuts + change, self.cuts * np.exp(change)

    def notice(self, margins: np.ndarray) -> None:
        self.crisp = self.crisp and not (np.abs(margins) < 2 * BLUR).any()

    def profiles(self, queries: Sequence[Query], whole: bool = False) -> Iterator[np.ndarray]:
        """For each query, [K, L + 1, S + 1] margins along its suffixes: the median over prefixes.

        They are NaN past a forbidden step, past its reach, and once time is up.
        """
        cells = np.cumsum([len(p) * (s.size + len(s)) for p, s in queries]) * len(self.cuts)
        for _, part in itertools.groupby(range(len(queries)), lambda i: cells[i] // BATCH_CELLS):
            yield from self._profiles([queries[i] for i in part], whole)

    def _profiles(self, queries: Sequence[Query], whole: bool) -> Iterator[np.ndarray]:
        counts = np.array([len(suffixes) for prefixes, suffixes in queries for _ in prefixes])
        starts = np.repeat([len(p) for prefixes, _ in queries for p in prefixes], counts)
        sizes = np.repeat([s.shape[1] + 1 for prefixes, s in queries for _ in prefixes], counts)
        words, row = np.zeros((len(starts), (starts + sizes).max()), np.int32), 0
        for prefixes, suffixes in queries:
            for prefix in prefixes:
                rows = words[row : row + len(suffixes)]
                rows[:, : len(prefix)] = prefix
                rows[:, len(prefix) : len(prefix) + suffixes.shape[1]] = suffixes
                row += len(suffixes)
        margins = self.margins(self._read(words, starts, sizes, self.reach))
        end = 0
        for prefixes, suffixes in queries:
            count, length = suffixes.shape
            start, end = end, end + len(prefixes) * count * (length + 1)
            profile = _median(margins[start:end].reshape(len(prefixes), count, length + 1, -1))
            if not whole:
                steps = profile[np.arange(count)[:, None], np.arange(length), suffixes]
                profile[:, 1:][~np.logical_and.accumulate(steps > 0, axis=1)] = np.nan
                self.notice(profile)
            yield profile

    def _levelled(self, probs: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """A flat floor rises where legal steps are few. Outside tokens show how far."""
        floor = outside[:, None] / max(self.teacher.vocabulary.num_outside, 1)
        risen = floor > self.cuts[-1] / np.e**1.5
        if not (self._flat and risen.any()):
            return probs
        return np.where(
            risen & (probs < np.e * floor), np.minimum(probs, self.cuts / np.e), probs
        ).astype(probs.dtype)

    def _read(
        self, words: np.ndarray, starts: np.ndarray, sizes: np.ndarray, longest: int
    ) -> np.ndarray:
        """The probabilities at `sizes` positions of each word from its `starts`, end to end."""
        found = np.full((sizes.sum(), len(self.cuts)), np.nan, np.float32)
        offsets, lengths = np.cumsum(sizes) - sizes, np.minimum(starts + sizes - 1, longest)
        for rows, probs in self._reader.read(words, lengths, self.expired):
            row, step = np.nonzero(np.arange(sizes[rows].max()) <= (lengths - starts)[rows, None])
            wanted = probs[row, starts[rows][row] + step]
            found[offsets[rows][row] + step] = self._levelled(wanted[:, :-1], wanted[:, -1])
        return found

    def along(self, words: np.ndarray) -> list[np.ndarray]:
        """For each of some padded words, [length + 1, S + 1] probabilities after its prefixes."""
        sizes = np.minimum((words >= 0).sum(axis=1), self.teacher.max_len) + 1
        probs = self._read(np.maximum(words, 0), 0 * sizes, sizes, self.teacher.max_len)
        return np.split(probs, np.cumsum(sizes))[:-1]

    def tree(self, words: np.ndarray, weights: np.ndarray | None = None) -> PrefixTree:
        """The prefixes that the model allows of some words [B, T], which are padded with -1.

        Its visits count those words, or sum the `weights` [B, T] of their steps.
        """
        lengths = np.minimum((words >= 0).sum(axis=1), self.teacher.max_len)
        probs = self._read(
            np.maximum(words, 0), np.zeros_like(lengths), lengths + 1, self.teacher.max_len
        )
        at, nodes = np.cumsum(lengths + 1) - lengths - 1, np.zeros(len(words), np.intp)
        going = np.flatnonzero(~np.isnan(probs[at, 0]))
        if not len(going):  # Time is up.
            return self._root
        weights = np.ones(words.shape) if weights is None else weights
        zero = np.zeros(1, np.intp)
        levels = [(zero, zero, zero, weights[:, :1].sum(keepdims=True)[0], at[going[:1]])]
        total, width = 1, len(self.cuts)
        for depth in range(lengths.max()):
            going = going[lengths[going] > depth]
            symbols = words[going, depth]
            allowed = probs[at[going] + depth, symbols] > self.cuts[symbols]
            going = going[allowed]
            if not len(going):
                break
            edges, first, index = np.unique(nodes[going] * width + symbols[allowed], True, True)
            visits = np.bincount(index, weights[going, depth])
            nodes[going], total = total + index, total + len(edges)
            depths, rows = np.full(len(edges), depth + 1), at[going[first]] + depth + 1
            levels.append((edges // width, edges % width, depths, visits, rows))
        parent, symbol, depths, visits, rows = map(np.concatenate, zip(*levels, strict=True))
        nothing = np.zeros(len(rows))
        return PrefixTree(parent, symbol, depths, visits, nothing, probs[rows], nothing)


def _median(values: np.ndarray) -> np.ndarray:
    """Over the first axis, without its NaN. Many times faster than NumPy's `nanmedian`."""
    if len(values) == 1:
        return values[0].copy()
    ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, i, 0)[0] for i in (np.maximum(known - 1, 0) // 2, known // 2)
    )
    return (low + high) / 2
