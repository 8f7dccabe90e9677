"""Runs a model on words, in batches, and checks what comes back."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np

from lamfa_jax.devices import Devices, to_host
from lamfa_jax.teachers.batching import Batcher, Shape
from lamfa_jax.teachers.deadline import Expired, never, until
from lamfa_jax.teachers.language_model import Cache, TextModel
from lamfa_jax.teachers.outputs import Answer, ModelError
from lamfa_jax.teachers.runners import Caches, Runner
from lamfa_jax.teachers.vocabulary import Framing, Vocabulary
from lamfa_jax.threads import Job, Value, side_by_side

Outputs = tuple[np.ndarray, np.ndarray | None]  # Probabilities [B, S + 2] and features [B, D].
Step = tuple[Caches, np.ndarray, np.ndarray]  # The arguments of `Teacher.step`.


class NotFiniteError(ModelError):
    """The model returned NaN or infinity."""


@dataclasses.dataclass(eq=False)
class Teacher:
    """A checked model. Words are arrays of symbol indices; index S stands for stopping."""

    runner: Runner
    batcher: Batcher
    devices: Devices  # For the work on what the model returns.
    framing: Framing
    vocabulary: Vocabulary
    max_len: int
    text: TextModel | None = None
    notes: tuple[str, ...] = ()  # What inspection found that the user should know.
    cache_bytes: int = 0  # Of one row of the model's cache, before it has read anything.
    has_features: bool = False
    gives_logits: bool = False  # Known from the first batch.
    calls: int = 0
    tokens_read: int = 0
    _traced: set[Shape] = dataclasses.field(default_factory=set, init=False)

    @property
    def num_symbols(self) -> int:
        return len(self.vocabulary.symbols)

    @property
    def endless(self) -> bool:
        """Whether the model has no end token."""
        return not self.vocabulary.eos_ids

    @property
    def spells_text(self) -> bool:
        """Whether this is a model of text, read by characters. Each new prefix is costly."""
        return self.text is not None

    @property
    def flops_per_token(self) -> float:
        return self.batcher.flops_per_token

    def read(
        self, words: np.ndarray, lengths: np.ndarray, expired: Expired = never
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields row indices, and [rows, T + 1, S + 2] probabilities after each of their prefixes.

        `words` is [B, T], padded with any symbol. Short words come first. Once time has
        `expired`, the rows that are left are never yielded.
        """
        left, lead = np.argsort(lengths, kind="stable"), len(self.framing.lead)
        while len(left):
            rising = lengths[left]
            count = int(rising.searchsorted(self.batcher.width(lead + rising[0]) - lead, "right"))
            shape = self._shape(count, rising[0])
            # Longer words fill up the last batch, if they fit.
            fitting = left[: rising.searchsorted(shape.tokens - lead, "right")]
            parts = [fitting[start : start + shape.rows] for start in range(0, count, shape.rows)]
            batches = [words[rows, : lengths[rows[-1]]] for rows in parts]
            answers = self._answers(batches, shape, expired, along=True)
            for rows, batch in zip(parts, batches, strict=True):
                try:
                    if expired() or not (answer := next(answers)):
                        return
                    probs = to_host(answer.along)[: len(rows), : batch.shape[1] + 1]
                except Exception as error:
                    self._halve(error, shape, len(rows))
                    break
                # One column tells, as a NaN anywhere in the logits spreads to all.
                bad = np.isnan(probs[..., -1]) & (np.arange(probs.shape[1]) <= lengths[rows, None])
                for row, position in np.argwhere(bad):
                    raise self._not_finite("logits", batch[row, :position])
                self._require_logits(answer)
                left = left[len(rows) :]
                yield rows, probs

    def read_last(self, words: np.ndarray, expired: Expired = never) -> Outputs:
        """What follows each of some words of one length, or as many of them as time allows."""

        def answers(shape: Shape) -> Iterator[tuple[Answer, int]]:
            batches = [words[at : at + shape.rows] for at in range(0, len(words), shape.rows)]
            found = self._answers(batches, shape, expired, along=False)
            for batch, answer in zip(batches, found, strict=True):
                if not answer:
                    return
                yield answer, len(batch)

        while True:
            shape = self._shape(*words.shape)
            try:
                return self.collect(answers(shape), words, expired)
            except Exception as error:
                self._halve(error, shape, len(words))

    def read_layers(
        self, words: np.ndarray, lengths: np.ndarray, expired: Expired = never
    ) -> list[np.ndarray]:
        """Each layer's features [B, D] after as many of some padded words as time allows."""
        found: list[list[np.ndarray]] = []
        start, lead = 0, len(self.framing.lead)
        while start < len(words) and not expired():
            shape = self._shape(len(words) - start, lengths.max())
            ends = lengths[start : start + shape.rows]
            tokens = self.tokens(words[start : start + len(ends), : ends.max()])
            try:
                layers = map(to_host, self.runner.layers(self.vocabulary, tokens, shape))
                found.append([x[np.arange(len(ends)), lead - 1 + ends] for x in layers])
            except Exception as error:
                self._halve(error, shape, len(ends))
                continue
            self._count(tokens.size)
            start += len(ends)
        return [np.concatenate(parts).astype(np.float32) for parts in zip(*found, strict=True)]

    def step(self, caches: Caches, rows: np.ndarray, tokens: np.ndarray) -> tuple[Answer, Cache]:
        """As `Runner.step`."""
        self._count(len(tokens))
        return self.runner.step(self.vocabulary, caches, rows, tokens)

    def steps(
        self, jobs: Iterator[Step], rows: int, several: bool
    ) -> Iterator[tuple[Answer, Cache]]:
        """The same for the batches of one level, each of at most so many `rows`."""

        def counted(job: Step) -> Step:
            self._count(len(job[-1]))
            return job

        self._traced.discard(shape := Shape(rows, 1))  # A cache may grow from level to level.
        call = functools.partial(self.runner.step, self.vocabulary)
        return self._run(lambda job: call(*job), map(counted, jobs), shape, several)

    def collect(
        self, answers: Iterator[tuple[Answer, int]], words: np.ndarray, expired: Expired
    ) -> Outputs:
        """Runs batches, each with its count of real rows, and only then copies them to the host."""
        done: list[tuple[Answer, int]] = []
        for answer, count in answers:
            if done:  # With one batch queued behind this one, the devices are never idle.
                jax.block_until_ready(done[-1][0].probs)
            done.append((answer._replace(along=None), count))
            if expired():
                break
        if not done:
            return np.zeros((0, self.num_symbols + 2), np.float32), None
        probs = np.concatenate([to_host(answer.probs)[:count] for answer, count in done])
        features = None
        if done[0][0].features is not None:
            features = np.concatenate([to_host(answer.features)[:count] for answer, count in done])
        for name, values in (("logits", probs), ("features", features)):
            if values is not None and not np.isfinite(values).all():
                raise self._not_finite(name, words[np.isfinite(values).all(axis=1).argmin()])
        return probs, features

    def tokens(self, words: np.ndarray) -> np.ndarray:
        """The rows that the model reads for these words."""
        lead = self.framing.lead
        tokens = np.empty((len(words), len(lead) + words.shape[1]), np.int32)
        tokens[:, : len(lead)], tokens[:, len(lead) :] = lead, self.vocabulary.ids[words]
        return tokens

    def _shape(self, count: int, length: int) -> Shape:
        return self.batcher.shape(count, len(self.framing.lead) + int(length))

    def _answers(
        self, batches: list[np.ndarray], shape: Shape, expired: Expired, along: bool
    ) -> Iterator[Answer | None]:
        """None for a batch within which time ran out. The empty word is always answered."""
        lead = len(self.framing.lead)

        def call(tokens: np.ndarray) -> Answer | None:
            with until(expired if tokens.shape[1] > lead else never):
                return self.runner.read(self.vocabulary, tokens, shape, lead - 1 if along else None)
            return None

        def counted(words: np.ndarray) -> np.ndarray:
            self._count((tokens := self.tokens(words)).size)
            return tokens

        return self._run(call, map(counted, batches), shape, several=len(batches) > 1)

    def _run(
        self, call: Callable[[Job], Value], jobs: Iterator[Job], shape: Shape, several: bool
    ) -> Iterator[Value]:
        """The model's own code is traced in the caller's thread, on the first batch of a shape."""
        if several and shape not in self._traced:
            first = call(next(jobs))
            self._traced.add(shape)
            yield first
        yield from side_by_side(call, jobs, self.batcher.threads(shape) if several else 1)

    def _count(self, tokens: int) -> None:
        self.calls, self.tokens_read = self.calls + 1, self.tokens_read + tokens

    def _halve(self, error: Exception, shape: Shape, count: int) -> None:
        self.batcher.halve(error, shape.rows if self.runner.devices else min(shape.rows, count))

    def _require_logits(self, answer: Answer) -> None:
        if not self.gives_logits and to_host(answer.normalised):
            raise ModelError(
                "the model returned probabilities (each row is non-negative and sums to 1), but "
                "logits were expected: leave out the softmax, or return their logarithm"
            )
        self.gives_logits = True

    def _not_finite(self, name: str, word: np.ndarray) -> ModelError:
        tokens = self.tokens(word[None])[0].tolist()
        return NotFiniteError(
            f"the model returned NaN or +inf in its {name} at position {len(tokens) - 1} (counting "
            f"from 0), after the tokens {tokens}: check its parameters (training may have "
            "diverged) and that it knows these token ids, or lower max_len if it cannot read so far"
        )
