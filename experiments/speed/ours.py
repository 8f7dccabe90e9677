"""The jobs that run on JAX. None uses the compile cache, so a first call is cold."""

import collections
import dataclasses
import functools
import pathlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from experiments.speed import plain
from experiments.speed.measuring import Timing, measure
from experiments.speed.peers import Clustered, Sampled, Weights
from experiments.stages import StageClock
from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.kernels.kmeans import Points
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.learners.api import extract_dfa
from lamfa_jax.learners.clustering import cluster_nodes
from lamfa_jax.learners.options import Options
from lamfa_jax.models import api
from lamfa_jax.models.config import PRESETS
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.teacher import Teacher
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing

MODEL = "gpt_nano"


@dataclasses.dataclass(frozen=True)
class Extracted:
    timing: Timing
    stages: dict[str, float]  # The median seconds of each, over the warm calls if there are any.
    outcome: str


def train(language: str, checkpoint_dir: pathlib.Path) -> pathlib.Path:
    """The folder of the language's network, which is trained unless it is there."""
    dataset = make_dataset(DataConfig(language))
    folder = api.fit(dataset, api.ModelConfig(MODEL), api.TrainConfig(), checkpoint_dir).checkpoint
    assert folder
    return folder


def start_cold() -> None:
    jax.config.update("jax_enable_compilation_cache", False)


def load(folder: pathlib.Path) -> api.Trained:
    start_cold()
    return api.load(folder)


def teacher_of(trained: api.Trained) -> Teacher:
    framing = resolve_framing(trained.apply_fn, OMITTED, OMITTED, ())
    return make_teacher(trained.params, trained.apply_fn, None, framing, None)


def draw(teacher: Teacher, count: int) -> PrefixTree:
    return sample_tree(np.random.default_rng(0), teacher, count, max_nodes=Options.max_nodes).tree


def devices() -> str:
    return f"{jax.device_count()} × {jax.devices()[0].device_kind}"


def sample(folder: pathlib.Path, count: int) -> PrefixTree:
    return draw(teacher_of(api.load(folder)), count)


def sampling(folder: pathlib.Path, count: int, repeats: int) -> Sampled:
    teacher = teacher_of(load(folder))
    timing, tree = measure(lambda: draw(teacher, count), repeats)
    return Sampled(timing, len(tree), f"JAX {jax.__version__}")


def weights_of(folder: pathlib.Path) -> Weights:
    trained = load(folder)
    teacher = teacher_of(trained)
    tokens = np.random.default_rng(0).choice(teacher.vocabulary.symbol_ids, (16, 8))
    tokens[:, 0] = teacher.framing.lead[0]
    logits = np.asarray(trained.apply_fn(trained.params, tokens)[0])
    params, heads = jax.device_get(trained.params), PRESETS[MODEL].heads or 0
    return Weights(params, heads, teacher.max_len, tokens, logits)


def lloyd_steps(file: pathlib.Path, k: int, steps: int, repeats: int) -> Clustered:
    """From the first k points. Moving the points to the device is part of the work."""
    start_cold()
    points = np.load(file)
    weights = np.ones(len(points))
    timing, found = measure(lambda: Points(points, weights).improve(points[:k], steps), repeats)
    if found.steps != steps:
        raise ValueError(f"k-means ended after {found.steps} of its {steps} steps")
    return Clustered(timing, found.labels, f"JAX {jax.__version__}")


def clustering(tree: PrefixTree, k: int, repeats: int) -> Clustered:
    start_cold()
    # On a new copy of the tree, a call cannot take over the work of the last.
    timing, labels = measure(lambda: cluster_nodes(0, dataclasses.replace(tree), k), repeats)
    return Clustered(timing, labels, f"JAX {jax.__version__}")


def extraction(folder: pathlib.Path, as_plain: bool, repeats: int) -> Extracted:
    """With the model `as_plain` function, which has no cache and does not tell its context."""
    trained = load(folder)
    model = trained.apply_fn
    if not as_plain:
        return _extracted(functools.partial(extract_dfa, trained.params, model), repeats)
    described = {name: getattr(model, name) for name in ("symbols", "bos_id", "eos_id")}
    extract = functools.partial(extract_dfa, trained.params, model.apply, **described)
    return _extracted(extract, repeats)


def plain_start(folder: pathlib.Path, count: int, k: int, repeats: int) -> Extracted:
    trained = load(folder)
    model = trained.apply_fn
    assert model.context
    run = functools.partial(plain.sample_and_cluster, trained.params, model.apply, model.context)
    timing, stages, prefixes = _staged(functools.partial(run, count, k), repeats)
    return Extracted(timing, stages, f"{prefixes:,} prefixes clustered")


def scaled_extraction(folder: pathlib.Path, count: int, repeats: int) -> Extracted:
    trained = load(folder)
    extract = functools.partial(extract_dfa, trained.params, trained.apply_fn, num_samples=count)
    return _extracted(extract, repeats)


def count_prefixes(folder: pathlib.Path, count: int) -> int:
    return len(sample(folder, count))


def wide_extraction(tokens: int, width: int) -> Extracted:
    start_cold()
    params = plain.wide_params(tokens, width)
    return _extracted(functools.partial(extract_dfa, params, plain.wide_apply), 0)


def _extracted(extract: Callable[..., Any], repeats: int) -> Extracted:
    timing, stages, result = _staged(extract, repeats)
    outcome = f"{result.dfa.num_states} states, {result.verdict}, {result.stop_reason}"
    return Extracted(timing, stages, outcome)


def _staged(run: Callable[..., Any], repeats: int) -> tuple[Timing, dict[str, float], Any]:
    clocks: list[StageClock] = []

    def work() -> Any:
        clocks.append(clock := StageClock())
        clock("inspecting", 0, 1)
        value = run(progress=clock)
        clock("done", 1, 1)
        return value

    timing, value = measure(work, repeats)
    stages = collections.defaultdict(list)
    for clock in clocks[1:] or clocks:
        for stage, seconds in clock.seconds.items():
            stages[stage].append(seconds)
    return timing, {stage: float(np.median(times)) for stage, times in stages.items()}, value
