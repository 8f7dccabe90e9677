"""A cell's trained network, with its data in the form that the measures take."""

import dataclasses
import functools
from typing import Any

import numpy as np

from experiments.paper import measures
from experiments.paper.measures import Strings
from experiments.paper.plan import Task
from experiments.paper.records import Scores
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset
from lamfa_jax.learners.clusters import Clusters
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import Options, PaperOptions
from lamfa_jax.learners.paper import clusters_by_valid_rate
from lamfa_jax.learners.study import Study, begin_study
from lamfa_jax.models.api import fit
from lamfa_jax.models.config import ModelConfig
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.teacher import Teacher
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing

LONGEST_SAMPLE = 256  # Of a network with no context to limit it.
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


class Subject:
    def __init__(self, task: Task, checkpoint_dir: str | None, progress: Progress) -> None:
        self.cell, self.language = task.cell, task.language
        self.dataset = dataset = make_dataset(task.data)
        if not (dataset.truth and dataset.validation and dataset.ood):
            raise ValueError(
                f"{task.cell.language} needs a true language and both held-out sets; "
                "give its DataConfig an ood_share"
            )
        if isinstance(task.model, ModelConfig):
            self.trained = fit(dataset, task.model, task.training, checkpoint_dir, progress)
        else:
            self.trained = task.model(dataset, task.training, checkpoint_dir)
        if tuple(filter(None, self.trained.apply_fn.symbols)) != dataset.symbols:
            raise ValueError(f"the network's symbols must be {dataset.symbols}, in that order")
        self.truth = dataset.truth
        self.held_out = Strings.of(in_distribution(task.data, dataset), dataset.symbols)
        self.ood = Strings.of(dataset.ood, dataset.symbols)
        self.halves = measures.first_halves(dataset.ood, dataset.symbols)

    @functools.cached_property
    def members(self) -> Strings | None:
        listing = self.language.members
        return Strings.of(listing(), self.dataset.symbols) if listing else None

    @functools.cached_property
    def teacher(self) -> Teacher:
        """It reads as far as the network can."""
        context = self.trained.apply_fn.context
        return self._teacher(context - 1 if context else max(LONGEST_SAMPLE, self.dataset.max_len))

    @functools.cached_property
    def study(self) -> Study:
        """The sample that `extract_dfa` draws with this seed."""
        options = Options(method="lamfa", seed=self.cell.seed, time_limit=None)
        return begin_study(self._teacher(None), options, Limits(None), silent)

    @functools.cached_property
    def clusters(self) -> tuple[Clusters, Clusters]:
        """Those behind the automata of `kmeans` and `lamfa`, which a result does not count."""
        return clusters_by_valid_rate(self.study, PaperOptions(), self.truth.accepts)

    def network_scores(self) -> dict[str, Any]:
        rng, read = np.random.default_rng(self.cell.seed), self.teacher.read
        valid, valid_ood = (
            measures.network_valid_rate(rng, read, self.truth, prefixes, self.teacher.max_len)
            for prefixes in (Strings.of([()], self.dataset.symbols), self.halves)
        )
        scores = Scores(
            valid=valid,
            valid_ood=valid_ood,
            cross_entropy=measures.network_cross_entropy(read, self.held_out),
            cross_entropy_ood=measures.network_cross_entropy(read, self.ood),
        )
        return dataclasses.asdict(scores)

    def scores(self, pdfa: PDFA) -> Scores:
        valid, valid_ood = measures.automaton_valid_rates(pdfa, self.truth, self.halves)
        return Scores(
            valid=valid,
            valid_ood=valid_ood,
            cross_entropy=measures.automaton_cross_entropy(pdfa, self.held_out),
            cross_entropy_ood=measures.automaton_cross_entropy(pdfa, self.ood),
        )

    def _teacher(self, max_len: int | None) -> Teacher:
        params, model = self.trained.params, self.trained.apply_fn
        framing = resolve_framing(model, OMITTED, OMITTED, ())
        return make_teacher(params, model, None, framing, max_len)
