"""Measures the parts of a cell: its network, each extraction, and what the figures need."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from experiments.paper import measures
from experiments.paper.measures import Strings, Word
from experiments.paper.plan import Method, Task
from experiments.paper.records import AtK, Automaton, Curves, Hidden, Network, Scores
from experiments.program import StageClock
from lamfa_jax import PDFA, PaperOptions, Result, extract_dfa
from lamfa_jax.automata.compare import differences
from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset
from lamfa_jax.learners import ablation
from lamfa_jax.models.api import ModelConfig, fit
from lamfa_jax.progress import Progress

LONGEST_SAMPLE = 256  # Of a network with no context to limit it.
KS = (2, 4, 8, 16, 32, 64)
SHOWN_CLUSTERS, SHOWN_POINTS = 8, 300  # More cannot be told apart.
WALKS = 128
_BATCH = 256
_FRESH_SEEDS = 10**9  # Above any seed of the grid.


def in_distribution(config: DataConfig, dataset: Dataset) -> list[Word]:
    """A fresh draw as large as the validation set, on which training has chosen its model.

    Where every draw is the same, as with `alter`, only the validation set is unseen.
    """
    fresh = make_dataset(dataclasses.replace(config, seed=config.seed + _FRESH_SEEDS))
    pool = fresh.train + fresh.validation
    if sorted(pool) == sorted(dataset.train + dataset.validation):
        return list(dataset.validation)
    chosen = np.random.default_rng(config.seed).permutation(len(pool))[: len(dataset.validation)]
    return [pool[index] for index in chosen.tolist()]


class TrainedCell:
    """A cell's network, with its data in the form that the measures take."""

    def __init__(self, task: Task, checkpoint_dir: str | None, progress: Progress) -> None:
        self.seed, self.data = task.cell.seed, (data := make_dataset(task.data))
        if not (data.truth and data.validation and data.ood):
            raise ValueError(
                "a language needs both held-out sets; give its DataConfig an ood_share"
            )
        if isinstance(task.model, ModelConfig):
            self.trained = fit(data, task.model, task.training, checkpoint_dir, progress)
        else:
            self.trained = task.model(data, task.training, checkpoint_dir)
        self.model, self.truth, context = (
            self.trained.apply_fn,
            data.truth,
            self.trained.apply_fn.context,
        )
        if tuple(filter(None, self.model.symbols)) != data.symbols:
            raise ValueError(f"the network's symbols must be {data.symbols}, in that order")
        self.ids = np.array([*map(self.model.symbols.index, data.symbols), self.model.eos_id])
        self.apply: Any = jax.jit(self.model.apply) if self.model.jittable else self.model.apply
        self.max_len = context - 1 if context else max(LONGEST_SAMPLE, data.max_len)
        self.held_out = Strings.of(in_distribution(task.data, data), data.symbols)
        self.ood = Strings.of(data.ood, data.symbols)
        self.halves = measures.first_halves(data.ood, data.symbols)
        listing = task.language.members
        self.members = Strings.of(listing(), data.symbols) if listing else None

    def outputs(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and features [B, T + 1, ...], from one of few compiled shapes."""
        count, length = words.shape
        width = min(max(16, 2 ** length.bit_length()), self.max_len + 1)
        tokens = np.full((_BATCH, width), self.model.bos_id, np.int32)
        tokens[:count, 1 : length + 1] = self.ids[words]
        output = self.apply(self.trained.params, tokens)
        logits, features = output if isinstance(output, tuple) else (output, output)
        probs = np.asarray(jax.nn.softmax(logits))
        return probs[:count, : length + 1], np.asarray(features)[:count, : length + 1]

    def read(
        self, words: np.ndarray, lengths: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A `measures.Read`."""
        for rows in np.split(np.argsort(lengths), range(_BATCH, len(lengths), _BATCH)):
            probs = self.outputs(words[rows, : lengths[rows].max()])[0]
            outside = np.delete(probs, self.ids, axis=2).sum(axis=2, keepdims=True)
            yield rows, np.concatenate([probs[..., self.ids], outside], axis=2)

    def network(self) -> Network:
        rng, trained = np.random.default_rng(self.seed), self.trained
        valid, valid_ood = (
            measures.network_valid_rate(rng, self.read, self.truth, prefixes, self.max_len)
            for prefixes in (Strings.of([()], self.data.symbols), self.halves)
        )
        return Network(
            valid=valid,
            valid_ood=valid_ood,
            cross_entropy=measures.network_cross_entropy(self.read, self.held_out),
            cross_entropy_ood=measures.network_cross_entropy(self.read, self.ood),
            num_params=int(trained.num_params),  # A trainer from outside may give JAX's numbers.
            train_loss=float(trained.train_loss),
            train_floor=float(trained.entropy_floor),
            floor=self.held_out.entropy,
            floor_ood=self.ood.entropy,
            training_seconds=float(trained.seconds),
            reused=trained.origin == "reused",
            truth=self.truth,
        )

    def extract(self, method: Method, progress: Progress | None = None) -> Result:
        options: dict[str, Any] = {"method": method.method, "select": method.select}
        if method.paper:
            options |= {"paper": method.paper, "is_valid": self.truth.accepts}
        with ablation.without(*method.without):
            return extract_dfa(
                self.trained.params, self.model, seed=self.seed, progress=progress, **options
            )

    def scores(self, pdfa: PDFA) -> Scores:
        valid, valid_ood = measures.automaton_valid_rates(pdfa, self.truth, self.halves)
        near, far = (measures.automaton_cross_entropy(pdfa, x) for x in (self.held_out, self.ood))
        return Scores(valid=valid, valid_ood=valid_ood, cross_entropy=near, cross_entropy_ood=far)

    def automaton(self, method: Method) -> Automaton:
        result = self.extract(method, clock := StageClock())
        dfa, apart = result.dfa, differences(result.dfa, self.truth, 2)
        clusters = re.search(r"kept (\d+) of \d+ clusters", " ".join(result.notes))
        return Automaton(
            **dataclasses.asdict(self.scores(result.pdfa)),
            recall=measures.recall(dfa, self.held_out),
            recall_ood=measures.recall(dfa, self.ood),
            recall_members=measures.recall(dfa, self.members) if self.members else None,
            wrongly_accepted=next(map("".join, apart.only_first), None),
            wrongly_rejected=next(map("".join, apart.only_second), None),
            only_empty=apart.only_first + apart.only_second == ((),),
            states=dfa.num_states,
            pdfa_states=result.pdfa.num_states,
            clusters=int(clusters[1]) if clusters else None,
            verdict=result.verdict,
            stop_reason=result.stop_reason,
            extraction_seconds=result.seconds,
            sampling_seconds=clock.seconds["sampling"],
            regex=result.regex,
            dfa=dfa,
        )

    def curves(self) -> Curves:
        rng, by_k = np.random.default_rng(self.seed), []
        for k in KS:
            found = (self.extract(Method(x, paper=PaperOptions(k=k))) for x in ("kmeans", "lamfa"))
            before, after = (self.scores(result.pdfa) for result in found)
            by_k.append(AtK(k=k, before=before, after=after))
        if self.members:
            walks = self.members.sample(rng, WALKS)
        else:
            walks = measures.random_walks(rng, self.truth, WALKS, self.data.max_len)
        accepts = measures.network_accepts(self.read, walks)
        pairs = zip(walks.words, walks.lengths, strict=True)
        return Curves(
            by_k=tuple(by_k),
            hidden=self._hidden(rng),
            walks=tuple(" ".join(map(str, word[:length])) for word, length in pairs),
            accuracy=tuple(measures.accuracy_by_length(accepts, self.truth, walks).tolist()),
        )

    def _hidden(self, rng: np.random.Generator) -> Hidden:
        """Of prefixes of held-out strings. Logits stand in for a model without features."""
        strings = self.held_out.sample(rng, _BATCH)
        prefixes = np.pad(strings.inside, ((0, 0), (1, 0)), constant_values=True)
        shown = rng.permutation(prefixes.sum())[:SHOWN_POINTS]
        points = self.outputs(strings.words)[1][prefixes][shown].astype(float)
        x, y = PCA(2, random_state=0).fit_transform(points).T.round(3).tolist()
        k = min(SHOWN_CLUSTERS, len(np.unique(points, axis=0)))
        clusters = KMeans(k, random_state=0).fit_predict(points).tolist()
        states = strings.states(self.truth.delta)[prefixes][shown].tolist()
        return Hidden(x=tuple(x), y=tuple(y), states=tuple(states), clusters=tuple(clusters))
