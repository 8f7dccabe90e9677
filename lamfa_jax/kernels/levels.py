"""Runs a model on one level of a prefix tree after another, by the cheapest way it offers."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.teachers.batching import TOKEN_FLOPS, is_out_of_memory
from lamfa_jax.teachers.language_model import Cache
from lamfa_jax.teachers.outputs import Answer
from lamfa_jax.teachers.teacher import Outputs, Step, Teacher

MAX_CACHE_BYTES = 2**27  # On a CPU. Below the first level that needs more, prefixes are read anew.
STEP_COMPILATION_FLOPS = 4e10  # What a CPU does in the second that compiling a step takes.


def cached_rows(teacher: Teacher) -> int:
    """The widest level whose caches fit; 0 if the model offers none."""
    fitting = MAX_CACHE_BYTES * teacher.batcher.scale // max(teacher.cache_bytes, 1)
    return fitting if teacher.runner.stepper else 0


def cache_may_pay(teacher: Teacher, num_samples: int, known: PrefixTree | None) -> bool:
    """Whether reading whole rows for each prefix could cost more than compiling the step."""
    longest = teacher.max_len if known is None else known.depth[-1]
    widths = np.arange(longest + 1) * np.log(teacher.num_symbols)
    prefixes = np.exp(np.minimum(widths, np.log(num_samples))).sum()
    rereading = prefixes * teacher.batcher.longest * max(teacher.flops_per_token, TOKEN_FLOPS)
    return teacher.runner.devices is None or rereading >= STEP_COMPILATION_FLOPS


class LevelReader:
    """Carries the model's cache while that fits. From then on, it reads what `known` lacks."""

    def __init__(
        self,
        teacher: Teacher,
        expired: Callable[[], bool],
        known: PrefixTree | None,
        carry: bool = True,
    ) -> None:
        self._teacher = teacher
        self._expired = expired
        self._stepper = _Stepper(teacher) if carry and cached_rows(teacher) else None
        self._known = known
        self._twins = np.zeros(1, np.intp)  # Each node's number in `known`, or -1.

    def read(self, words: np.ndarray, parents: np.ndarray) -> Outputs:
        """Probabilities and features of the level, or of as much of it as time allows."""
        if self._known is not None and words.shape[1]:
            self._twins = self._known.children(self._twins[parents], words[:, -1])
        keep = self._stepper is not None and self._stepper.has_room(words)
        if keep or self._known is None:
            return self._ask(words, parents, keep)
        known = self._known
        stored = len(known if known.features is None else known.features)
        twins = np.where(self._twins < stored, self._twins, -1)
        probs = np.column_stack([known.probs[twins], known.outside[twins]])
        features = None if known.features is None else known.features[twins]
        new, done = np.flatnonzero(twins < 0), len(words)
        if len(new):
            new_probs, new_features = self._ask(words[new], parents[new], keep=False)
            new, done = new[: len(new_probs)], np.append(new, done)[len(new_probs)]
            probs[new] = new_probs
            if features is not None and len(new):
                features[new] = new_features
        self._stepper = None
        return probs[:done], None if features is None else features[:done]

    def _ask(self, words: np.ndarray, parents: np.ndarray, keep: bool) -> Outputs:
        """Without `keep`, the caches of the level above are used for the last time."""
        stepper, self._stepper = self._stepper, None
        if stepper:
            try:
                batches = stepper.batches(words, parents, keep)
                outputs = self._teacher.collect(batches, words, self._expired)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                logging.getLogger(__name__).warning(
                    "no memory for the cache; reading prefixes anew"
                )
            else:
                self._stepper = stepper if keep else None
                return outputs
            del stepper, batches
        return self._teacher.read_last(words, self._expired)


class _Stepper:
    """Keeps a level's caches on the devices, in the batches that made them.

    A level is sorted by parent, so each batch can take its caches from two neighbouring
    batches of the level above. No level is ever joined, and one shape is compiled.
    """

    def __init__(self, teacher: Teacher) -> None:
        self._teacher = teacher
        self._size = teacher.batcher.step_rows(max(teacher.cache_bytes, 1))
        self._most_rows = cached_rows(teacher)
        self._caches: list[Cache] = []
        self._starts = np.zeros(1, np.intp)  # The first node of each batch.

    def has_room(self, words: np.ndarray) -> bool:
        """Whether to keep the caches of this level, for the next."""
        return len(words) <= self._most_rows and words.shape[1] < self._teacher.max_len

    def batches(
        self, words: np.ndarray, parents: np.ndarray, keep: bool
    ) -> Iterator[tuple[Answer, int]]:
        teacher, size = self._teacher, self._size
        padded = teacher.runner.devices is not None
        above = dict(enumerate(self._caches or [self._before_words(size if padded else 1)]))
        tokens = teacher.tokens(words[:, -1:])[:, -1]
        source = np.searchsorted(self._starts, parents, side="right") - 1
        row = parents - self._starts[source]
        starts = [0]
        while (start := starts[-1]) < len(words):
            starts.append(min(start + size, int(np.searchsorted(source, source[start] + 2))))
        heights = np.diff(self._starts)
        self._caches, self._starts = [], np.array(starts[:-1])

        def job(start: int, stop: int) -> Step:
            first, second = source[start], source[stop - 1]
            while (passed := next(iter(above))) < first:  # Its memory serves the new caches.
                del above[passed]
            offset = size if padded else heights[first:second].sum()
            rows = (row[start:stop] + offset * (source[start:stop] - first)).astype(np.int32)
            picked = np.arange(size if padded else stop - start) % (stop - start)
            return (above[first], above[second]), rows[picked], tokens[start + picked]

        answers = teacher.steps(map(job, starts, starts[1:]), size, several=len(starts) > 3)
        for (last, cache), count in zip(answers, np.diff(starts).tolist(), strict=True):
            if keep:
                self._caches.append(cache)
            yield last, count

    def _before_words(self, size: int) -> Cache:
        """The cache just before the last token that precedes a word."""
        cache, rows = self._teacher.runner.init_cache(size), np.arange(size, dtype=np.int32)
        for token in self._teacher.framing.lead[:-1]:
            _, cache = self._teacher.step((cache, cache), rows, np.full(size, token, np.int32))
        return cache
