"""Measures one part of a cell: its network, one extraction, or what the figures need."""

import dataclasses
import os
import time
from typing import Any

import jax
import numpy as np

import lamfa_jax
from experiments.paper import measures
from experiments.paper.measures import Strings
from experiments.paper.plan import CURVES, NETWORK, Task
from experiments.paper.records import AtK, Automaton, Curves, Hidden, Network, spell_walks
from experiments.paper.subject import Subject
from experiments.stages import StageClock
from lamfa_jax.automata.compare import differences
from lamfa_jax.learners import ablation
from lamfa_jax.learners.clustering import cluster_nodes
from lamfa_jax.learners.options import PaperOptions
from lamfa_jax.learners.paper import automaton_of, clusters_by_valid_rate
from lamfa_jax.progress import Progress

KS = (2, 4, 8, 16, 32, 64)
SHOWN_CLUSTERS = 8  # More shapes cannot be told apart.
_SHOWN_POINTS = 300
_WALKS = 128

_subjects: list[Subject] = []  # The last one, since a cell's parts come one after another.


def measure(task: Task, checkpoint_dir: str | None, progress: Progress) -> dict[str, Any]:
    """The fields of the task's record."""
    began = time.monotonic()
    if not _subjects or _subjects[0].cell != task.cell:
        _subjects[:] = [Subject(task, checkpoint_dir, progress)]
        trained = _subjects[0].trained
        if trained.origin != "reused":  # A resumed run's seconds include those before the kill.
            began = min(began + float(trained.seconds), time.monotonic())
    subject = _subjects[0]
    progress(task.part, 0, 1)
    if task.part == NETWORK:
        found: dict[str, Any] = {"network": _network(subject)}
    elif task.part == CURVES:
        found = {"curves": _curves(subject)}
    else:
        found = {"automaton": _automaton(subject, task)}
    return found | {"seconds": time.monotonic() - began, "machine": _machine()}


def _machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    text, kind = f"{cores} CPU core{'s' * (cores != 1)}", jax.devices()[0].device_kind
    return text if kind == "cpu" else f"{text} and {jax.device_count()} × {kind}"


def _network(subject: Subject) -> Network:
    trained = subject.trained  # A trainer from outside may give JAX's numbers.
    return Network(
        **subject.network_scores(),
        num_params=int(trained.num_params),
        train_loss=float(trained.train_loss),
        train_floor=float(trained.entropy_floor),
        floor=subject.held_out.entropy,
        floor_ood=subject.ood.entropy,
        training_seconds=float(trained.seconds),
        reused=trained.origin == "reused",
        truth=subject.truth,
    )


def _automaton(subject: Subject, task: Task) -> Automaton:
    method, clock = task.method, StageClock()
    with ablation.without(*method.without):
        result = lamfa_jax.extract_dfa(
            subject.trained.params,
            subject.trained.apply_fn,
            seed=task.cell.seed,
            method=method.method,
            select=method.select,
            paper=method.paper,
            is_valid=None if method.method == "auto" else subject.truth.accepts,
            progress=clock,
        )
    dfa, counted = result.dfa, ("kmeans", "lamfa")
    apart = differences(dfa, subject.truth, 2)
    return Automaton(
        **dataclasses.asdict(subject.scores(result.pdfa)),
        recall=measures.recall(dfa, subject.held_out),
        recall_ood=measures.recall(dfa, subject.ood),
        recall_members=measures.recall(dfa, subject.members) if subject.members else None,
        wrongly_accepted=next(map("".join, apart.only_first), None),
        wrongly_rejected=next(map("".join, apart.only_second), None),
        only_empty=apart.only_first + apart.only_second == ((),),
        states=dfa.num_states,
        pdfa_states=result.pdfa.num_states,
        clusters=len(subject.clusters[counted.index(task.part)]) if task.part in counted else None,
        verdict=result.verdict,
        stop_reason=result.stop_reason,
        extraction_seconds=result.seconds,
        sampling_seconds=clock.seconds["sampling"],
        regex=result.regex,
        dfa=dfa,
    )


def _curves(subject: Subject) -> Curves:
    rng, study, by_k = np.random.default_rng(subject.cell.seed), subject.study, []
    for k in KS:
        options = PaperOptions(k=k)
        found = clusters_by_valid_rate(study, options, subject.truth.accepts)
        before, after = (subject.scores(automaton_of(study, x, options)) for x in found)
        by_k.append(AtK(k=k, before=before, after=after))
    walks = _walks(rng, subject)
    accepts = measures.network_accepts(subject.teacher.read, walks)
    return Curves(
        by_k=tuple(by_k),
        hidden=_hidden(rng, subject),
        walks=spell_walks(walks.words, walks.lengths),
        accuracy=tuple(measures.accuracy_by_length(accepts, subject.truth, walks).tolist()),
    )


def _walks(rng: np.random.Generator, subject: Subject) -> Strings:
    if not (members := subject.members):
        return measures.random_walks(rng, subject.truth, _WALKS, subject.dataset.max_len)
    rows = rng.integers(len(members.words), size=_WALKS)
    lengths = members.lengths[rows]
    return Strings(members.words[rows, : lengths.max()], lengths, np.ones(_WALKS, int))


def _hidden(rng: np.random.Generator, subject: Subject) -> Hidden:
    """Of prefixes drawn by the root of their visits, so that rare ones show too."""
    tree, truth = subject.study.sample.tree, subject.truth
    labels = cluster_nodes(subject.cell.seed, tree, SHOWN_CLUSTERS)
    keys = rng.exponential(size=len(labels)) / np.sqrt(tree.visits[: len(labels)])
    nodes = np.sort(np.argsort(keys)[:_SHOWN_POINTS])
    points = (np.sqrt(tree.probs) if tree.features is None else tree.features)[nodes].astype(float)
    left, scales, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    x, y = np.pad(left * scales, ((0, 0), (0, 1)))[:, :2].T.round(3).tolist()
    states = tree.states(truth.delta)[nodes]
    return Hidden(
        x=tuple(x),
        y=tuple(y),
        states=tuple(np.where(truth.live[states], states, -1).tolist()),
        clusters=tuple(labels[nodes].tolist()),
    )
