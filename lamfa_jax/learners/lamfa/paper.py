"""The paper's loop: choose k, merge by cosine similarity, sharpen, and determinize."""

import array
import collections
import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.nfa import NFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import make_pdfa, soft_counts
from lamfa_jax.learners.lamfa.clustering import cluster_nodes
from lamfa_jax.learners.lamfa.clusters import Clusters
from lamfa_jax.learners.options import MAX_CLUSTERS, PaperOptions

IsValid = Callable[[Any], bool]

_VALID_RATE_SAMPLES = 10_000
_FURTHER, _LONGEST_SAMPLE = 8, 1_024  # How far past max_len, and at most, those samples may run.
_FIT_NODES = 8_000
_ANSWER_STATES = 2_048  # Of its subset automaton. Those of the frontier have MAX_CLUSTERS at most.
_STATE_PRICE = 0.03  # Nats per string that a cluster must save to belong in a simple automaton.


def extract_paper(
    run: Extraction, options: PaperOptions, is_valid: IsValid | None, length: int | None
) -> Answer:
    """Method "lamfa", or method "kmeans", which hardens the k clusters without merging any."""
    if run.options.min_prob is not None:
        options = dataclasses.replace(options, output_threshold=run.options.min_prob)
    tree = run.sample.tree.thinned(run.rng, _FIT_NODES)
    divergence = functools.lru_cache(2)(lambda clusters: clusters.kl(tree, options))
    if is_valid:
        accuracy = _ValidRate(run, options, is_valid, length)
        first = _choose_k(run, options, accuracy)
    else:
        # The share of a single state's divergence that the clusters remove, in percent.
        whole = Clusters.count(tree, np.zeros(len(tree), np.intp)).kl(tree, options) + 1e-6
        first = _choose_k(run, options, lambda c: 100 * (1 - divergence(c) / whole))

    def merit(clusters: Clusters) -> float:
        if is_valid:
            return accuracy(clusters)
        price = _STATE_PRICE if run.options.select == "simple" else 0
        return -divergence(clusters) - price * len(clusters)

    frontier: list[PDFA] = []

    def determinized(clusters: Clusters) -> Clusters:
        with contextlib.suppress(StateLimitError):
            frontier.append(_determinize(run, clusters, options, tree, MAX_CLUSTERS))
        return clusters

    best = _best(map(determinized, _merges(run, first)), merit)
    note = f"method {run.options.method} kept {len(best)} of {len(first)} clusters"
    return Answer(_harden(run, best, options), frontier, notes=(note,))


def _best(merges: Iterator[Clusters], merit: Callable[[Clusters], float]) -> Clusters:
    """Ties go to fewer clusters."""
    return max(merges, key=lambda clusters: (merit(clusters), -len(clusters)))


def _harden(run: Extraction, clusters: Clusters, options: PaperOptions) -> PDFA:
    """The subset automaton or, if that is too large, the likeliest edges alone."""
    try:
        return _determinize(run, clusters, options, run.sample.tree, _ANSWER_STATES)
    except StateLimitError:
        run.limits.reached("state_limit")
        likeliest = dataclasses.replace(options, edge_threshold=1 - 1e-9)
        return _determinize(run, clusters, likeliest, run.sample.tree, _ANSWER_STATES)


def _merges(run: Extraction, clusters: Clusters) -> Iterator[Clusters]:
    """The clusters, and for "lamfa" each merge of them down to one."""
    k = len(clusters)
    yield clusters
    while run.options.method == "lamfa" and len(clusters) > 1 and not run.limits.expired():
        clusters = clusters.merge_closest()
        run.progress("merging", k - len(clusters), k - 1)
        yield clusters


def _choose_k(
    run: Extraction, options: PaperOptions, accuracy: Callable[[Clusters], float]
) -> Clusters:
    """Raises k until no larger one gains τ.

    One step that gains nothing proves little. The valid rate stays near 0 until the last states
    are told apart, and two runs of k-means differ by far more than τ.
    """
    tree, seed, devices = run.sample.tree, run.options.seed, run.teacher.devices
    largest = min(options.k or options.max_k, run.options.max_states)
    k = min(options.k or options.k_step, largest)
    best = latest = Clusters.count(tree, cluster_nodes(seed, tree, k, devices), devices)
    # Fewer than k clusters come back once every distinct point has its own.
    while len(latest) == k < largest and not run.limits.expired():
        if (needed := accuracy(best) + options.k_gain) >= 100:
            break
        run.progress("choosing k", k, largest)
        k = min(k + options.k_step, largest)
        latest = Clusters.count(tree, cluster_nodes(seed, tree, k, devices), devices)
        best = latest if accuracy(latest) > needed else best
    return best


class _ValidRate:
    """Of an automaton's non-empty samples, the percentage that pass the user's test."""

    def __init__(
        self, run: Extraction, options: PaperOptions, is_valid: IsValid, length: int | None
    ) -> None:
        self._run, self._options, self._is_valid = run, options, is_valid
        self._max_len = run.teacher.max_len if length is None else length
        self._rates = weakref.WeakKeyDictionary[Clusters, float]()
        self._verdicts: dict[bytes, bool] = {}
        self._symbols = run.teacher.vocabulary.symbols
        self._as_text = all(len(symbol) == 1 for symbol in self._symbols)

    def __call__(self, clusters: Clusters) -> float:
        if clusters not in self._rates:
            words, stopped = self._sample(clusters, self._max_len)
            # Cutting the long strings short would favour an automaton that stops early.
            longer = min(_FURTHER * self._max_len, _LONGEST_SAMPLE)
            if 0.5 < stopped.mean() < 1 and longer > self._max_len:
                words, stopped = self._sample(clusters, longer)
            filled = words[:, 0] >= 0 if self._max_len else np.zeros(len(words), bool)
            finished = words[filled & (stopped | self._run.teacher.endless)]
            passed = sum(n for key, n in _distinct(finished).items() if self._passes(key))
            self._rates[clusters] = 100 * passed / max(int(filled.sum()), 1)
        return self._rates[clusters]

    def _sample(self, clusters: Clusters, max_len: int) -> tuple[np.ndarray, np.ndarray]:
        # Every automaton gets the same random numbers, which steadies their comparison.
        rng = np.random.default_rng(self._run.options.seed)
        return clusters.sample(rng, self._options, _VALID_RATE_SAMPLES, max_len)

    def _passes(self, key: bytes) -> bool:
        if key not in self._verdicts:
            codes = array.array("H", key + bytes(len(key) % 2))
            word = tuple([self._symbols[code - 1] for code in codes])
            self._verdicts[key] = bool(self._is_valid("".join(word) if self._as_text else word))
        return self._verdicts[key]


def _distinct(words: np.ndarray) -> collections.Counter[bytes]:
    """Counts the rows of `words`, each as its indices plus one, without the trailing zero bytes."""
    if not words.size:
        return collections.Counter()
    codes = np.ascontiguousarray(words + 1, np.uint16)
    return collections.Counter(codes.view(f"S{2 * codes.shape[1]}").ravel().tolist())


def _determinize(
    run: Extraction, clusters: Clusters, options: PaperOptions, tree: PrefixTree, most: int
) -> PDFA:
    """The subset automaton, with outputs fitted to `tree`."""
    teacher, most = run.teacher, min(run.options.max_states, most)
    accepting = (clusters.outputs(options)[:, -1] > 0) | teacher.endless
    nfa = NFA(teacher.vocabulary.symbols, clusters.edges(options), (clusters.start,), accepting)
    dfa = nfa.determinize(most + 1)  # The sink is not counted.
    kept = dfa.live | (np.arange(len(dfa.delta)) == 0)
    number = np.where(kept, np.cumsum(kept) - 1, 0)
    if kept.sum() > most:
        raise StateLimitError(f"the automaton needs more than {most} states")
    allowed = np.column_stack([dfa.live[dfa.delta], dfa.accepting & (not teacher.endless)])
    delta = number[dfa.delta[kept]]
    return make_pdfa(teacher, delta, allowed[kept], soft_counts(tree, delta))
