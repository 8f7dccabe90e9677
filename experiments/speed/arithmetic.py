"""The job that sets each kernel's rate beside the machine's matrix-multiply peak."""

import dataclasses
import pathlib
from collections.abc import Callable

import jax
import numpy as np

from experiments.speed import ours
from experiments.speed.measuring import Timing, measure
from experiments.speed.peers import blas
from lamfa_jax.kernels.counts import count_sparsely
from lamfa_jax.kernels.kmeans import Points, nearest_centers
from lamfa_jax.kernels.seeding import Seeding
from lamfa_jax.learners.objective import Objective

_SIDE = 2_048
_STEPS = 10
_SYMBOLS = 12
_STATES = 32


@dataclasses.dataclass(frozen=True)
class Rate:
    name: str
    flops: float  # The arithmetic that the work needs. Padding and rereading do not count.
    timing: Timing

    @property
    def per_second(self) -> float:
        return self.flops / min(self.timing.runs)


def _rate(name: str, flops: float, work: Callable[[], object], repeats: int) -> Rate:
    return Rate(name, flops, measure(lambda: jax.block_until_ready(work()), repeats)[0])


def products(repeats: int) -> list[Rate]:
    ours.start_cold()
    matrix = np.random.default_rng(0).standard_normal((_SIDE, _SIDE), np.float32)
    other, size, flops = matrix.copy(), f"{_SIDE:,} × {_SIDE:,} product", 2.0 * _SIDE**3
    left, right = jax.device_put((matrix, other))
    product = jax.jit(lambda a, b: a @ b)
    return [
        _rate(f"{size}, XLA", flops, lambda: product(left, right), repeats),
        _rate(f"{size}, NumPy ({blas('numpy')})", flops, lambda: matrix @ other, repeats),
    ]


def clustering_kernels(count: int, width: int, k: int, repeats: int) -> list[Rate]:
    ours.start_cold()
    rng = np.random.default_rng(0)
    points, weights = rng.standard_normal((count, width), np.float32), np.full(count, 1 / count)
    prepared, draws = Points(points, weights), rng.random(k)
    sources, symbols, targets = rng.integers([[k], [_SYMBOLS], [k]], size=(3, count))
    passes = {
        f"{_STEPS} Lloyd steps": (_STEPS + 1, lambda: prepared.improve(points[:k], _STEPS)),
        "nearest centres": (1, lambda: nearest_centers(points, points[:k])),
        "k-means++ seeding": (1, lambda: Seeding(points, weights, draws).first(k)),
    }
    rates = [
        _rate(f"{name}: {count:,} × {width}, k = {k}", 2.0 * n * count * width * k, work, repeats)
        for name, (n, work) in passes.items()
    ]

    def count_moves() -> object:
        return count_sparsely(
            sources, symbols, targets, weights, num_clusters=k, num_symbols=_SYMBOLS
        )

    return [*rates, _rate(f"counts: {count:,} moves", count, count_moves, repeats)]


def model_kernels(folder: pathlib.Path, language: str, count: int, repeats: int) -> list[Rate]:
    trained = ours.load(folder)
    teacher = ours.teacher_of(trained)
    leaves = jax.tree.leaves_with_path(trained.params)
    per_token = 2.0 * sum(leaf.size for path, leaf in leaves if path[-1].key == "kernel")
    tokens = np.full((512, 8), teacher.vocabulary.symbol_ids[0], np.int32)
    tree = ours.draw(teacher, count)
    objective, nodes = Objective(tree), len(tree)
    table = objective.fit(
        np.random.default_rng(0).integers(_STATES, size=(_STATES, tree.num_symbols))
    )
    work: dict[str, tuple[float, Callable[[], object]]] = {
        "the network alone: 512 rows of 8 tokens": (
            tokens.size * per_token,
            lambda: trained.apply_fn(trained.params, tokens),
        ),
        f"sampler: {nodes:,} prefixes of {language}": (
            nodes * per_token,
            lambda: ours.draw(teacher, count),
        ),
        f"subtree costs, for merging and polishing: the same, {_STATES} states": (
            (2.0 * tree.probs.size + nodes) * _STATES,
            lambda: objective.subtree_costs(table),
        ),
    }
    return [_rate(name, flops, run, repeats) for name, (flops, run) in work.items()]
