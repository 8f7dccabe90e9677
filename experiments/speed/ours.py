"""The jobs that run on JAX. `folder` is that of a trained GPT-nano."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.program import StageClock
from experiments.speed import plain
from experiments.speed.measuring import Work, duration, measure
from experiments.speed.peers import inertia
from lamfa_jax import extract_dfa
from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.kernels.counts import count_sparsely
from lamfa_jax.kernels.kmeans import Points, nearest_centers
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.kernels.seeding import CANDIDATES, Seeding
from lamfa_jax.learners.lamfa.clustering import cluster_nodes
from lamfa_jax.learners.options import NUM_SAMPLES, Options
from lamfa_jax.models.api import ModelConfig, TrainConfig, fit, load
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing

MODEL = ModelConfig("gpt_nano")
SAMPLES = NUM_SAMPLES
POINTS, WIDTH, K = 200_000, 48, 64  # Of the standard normal points.
_SIDE, _STEPS, _SYMBOLS = 2_048, 10, 12  # For the kernels.


def train(language: str, checkpoint_dir: Path) -> Path | None:
    return fit(make_dataset(DataConfig(language)), MODEL, TrainConfig(), checkpoint_dir).checkpoint


def sampler(folder: Path, count: int = SAMPLES) -> Callable[[], PrefixTree]:
    trained = load(folder)
    framing = resolve_framing(trained.apply_fn, OMITTED, OMITTED, ())
    teacher = make_teacher(trained.params, trained.apply_fn, None, framing, None)
    draw = partial(sample_tree, teacher=teacher, num_samples=count, max_nodes=Options.max_nodes)
    return lambda: draw(np.random.default_rng(0)).tree


def sampling(folder: Path) -> Work:
    return Work(sampler(folder), lambda tree: f"{len(tree):,} distinct prefixes")


def weights(folder: Path) -> tuple[Any, ...]:
    """The arguments of `torch_gpt.sampling`."""
    trained = load(folder)
    model, params = trained.apply_fn, jax.device_get(trained.params)
    ids = [token for token, symbol in enumerate(model.symbols) if symbol]
    tokens = np.random.default_rng(0).choice(ids, (16, 8))
    tokens[:, 0] = model.bos_id
    logits = np.asarray(model(params, tokens)[0])
    max_len = len(params["params"]["positions"]["embedding"]) - 1
    return params, MODEL.preset.heads, max_len, tokens, logits, SAMPLES


def save_hidden_states(folder: Path, file: Path) -> None:
    """A point for every prefix of every sampled string, as the peers take them."""
    tree = sampler(folder)()
    np.save(file, _for_each_visit(tree, np.asarray(tree.features)))


def _for_each_visit(tree: PrefixTree, values: np.ndarray) -> np.ndarray:
    return np.repeat(values, np.rint(tree.visits[: len(values)] * SAMPLES).astype(int), axis=0)


def clustering(folder: Path, file: Path, k: int) -> Work:
    tree = sampler(folder)()
    return Work(
        # On a new copy of the tree, a call cannot take over the work of the last.
        lambda: cluster_nodes(0, dataclasses.replace(tree), k),
        lambda labels: f"inertia {inertia(np.load(file), _for_each_visit(tree, labels)):,.0f}",
    )


def lloyd_steps(file: Path, k: int, steps: int) -> Work:
    """From the first k points. Moving the points to the device is part of the work."""
    points = np.load(file)
    return Work(
        lambda: Points(points, np.ones(len(points))).improve(points[:k], steps),
        lambda found: f"inertia {inertia(points, found.labels):,.0f} after {found.steps} steps",
    )


def extraction(folder: Path, count: int | None = None, cache: bool = True) -> Work:
    """Without its `cache`, the model is a plain function, which does not tell its context."""
    trained = load(folder)
    model = trained.apply_fn
    named = {} if cache else {x: getattr(model, x) for x in ("symbols", "bos_id", "eos_id")}
    return _extraction(trained.params, model if cache else model.apply, num_samples=count, **named)


def wide_extraction(tokens: int, width: int) -> Work:
    return _extraction(plain.wide_params(tokens, width), plain.wide_apply)


def _extraction(params: Any, apply_fn: Any, **options: Any) -> Work:
    def run() -> str:
        result = extract_dfa(params, apply_fn, progress=(clock := StageClock()), **options)
        clock("done", 1, 1)
        stages = ", ".join(f"{stage} {duration(x)}" for stage, x in clock.seconds.items())
        return f"{result.dfa.num_states} states, {result.verdict}, {result.stop_reason}; {stages}"

    return Work(run, str)


def plain_start(folder: Path, k: int) -> Work:
    trained = load(folder)
    model = trained.apply_fn
    run = partial(plain.sample_and_cluster, trained.params, model.apply, model.context, SAMPLES, k)
    return Work(run, "{:,} prefixes clustered".format)


def kernels(folder: Path, repeats: int) -> dict[str, float]:
    """Operations a second. The faster matrix product is the machine's peak.

    A kernel is credited only with the arithmetic that its work needs: the network with its dense
    layers, and counting with one operation a move. Its time includes its work on the host.
    """
    rng, trained = np.random.default_rng(0), load(folder)
    left, right = rng.standard_normal((2, _SIDE, _SIDE), np.float32)
    on_device, product = jax.device_put((left, right)), jax.jit(lambda a, b: a @ b)
    leaves = jax.tree.leaves_with_path(trained.params)
    per_token = 2 * sum(leaf.size for path, leaf in leaves if path[-1].key == "kernel")
    tokens, draw = np.full((512, 8), 2, np.int32), sampler(folder)
    points, even = rng.standard_normal((POINTS, WIDTH), np.float32), np.full(POINTS, 1 / POINTS)
    prepared, draws, one_pass = (
        Points(points, even),
        rng.random((K, CANDIDATES)),
        2 * points.size * K,
    )
    moves = *rng.integers([[K], [_SYMBOLS], [K]], size=(3, POINTS)), even
    found: dict[str, tuple[int, Callable[[], object]]] = {
        "matrix product, XLA": (2 * _SIDE**3, lambda: product(*on_device)),
        "matrix product, NumPy": (2 * _SIDE**3, lambda: left @ right),
        "the network alone": (
            tokens.size * per_token,
            lambda: trained.apply_fn(trained.params, tokens),
        ),
        "sampler": (len(draw()) * per_token, draw),
        "Lloyd steps": ((_STEPS + 1) * one_pass, lambda: prepared.improve(points[:K], _STEPS)),
        "nearest centres": (one_pass, lambda: nearest_centers(points, points[:K])),
        "k-means++ seeding": (CANDIDATES * one_pass, lambda: Seeding(points, even, draws).first(K)),
        "counts": (POINTS, lambda: count_sparsely(*moves, num_clusters=K, num_symbols=_SYMBOLS)),
    }
    return {name: flops / _least_seconds(run, repeats) for name, (flops, run) in found.items()}


def _least_seconds(run: Callable[[], object], repeats: int) -> float:
    return min(measure(lambda: Work(lambda: jax.block_until_ready(run())), repeats).warm)
