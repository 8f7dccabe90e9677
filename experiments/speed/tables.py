"""Each function runs the jobs of one table, and returns it as Markdown with its targets."""

import dataclasses
import os
import pathlib
import platform
import re
from collections.abc import Callable, Sequence

import jax
import numpy as np

from experiments.pages import markdown_table
from experiments.speed import arithmetic, ours, peers
from experiments.speed.measuring import COLUMNS, duration, in_turns, isolated
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners.options import Options

LANGUAGES = ("parity0", "mdY")
SAMPLES = Options.num_samples
_POINTS, _WIDTH, _LLOYD_K, _LLOYD_STEPS = 200_000, 48, 64, 20
_STATES_K = 48
_SIZES = (10_000, 100_000, 1_000_000)
_WIDE_TOKENS, _WIDE_FEATURES = 50_000, 768
_MEMORY = 4e9

Target = tuple[str, str, bool]  # What is asked, what was measured, and whether that meets it.


@dataclasses.dataclass(frozen=True)
class Setup:
    network: Callable[[str], pathlib.Path]  # The folder of a language's trained GPT-nano.
    scratch: pathlib.Path
    repeats: int

    def stored(self, points: np.ndarray) -> pathlib.Path:
        """A file of the points, so that each job reads the same ones."""
        np.save(file := self.scratch / "points.npy", points)
        return file


def machine(setup: Setup) -> str:
    del setup
    info = pathlib.Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"Measured on {cores} cores of {name[1] if name else platform.machine()}, with "
        f"Python {platform.python_version()} and JAX {jax.__version__} on {isolated(ours.devices)}."
    )


def sampling(setup: Setup) -> str:
    rows, targets = [], []
    for language in LANGUAGES:
        folder = setup.network(language)
        weights = isolated(ours.weights_of, folder)
        jobs = {"ours": (ours.sampling, folder), "peer": (peers.torch_sampling, weights)}
        own, peer = in_turns(
            {n: (*job, SAMPLES, setup.repeats) for n, job in jobs.items()}
        ).values()
        rows.append([language, "ours", f"{own.prefixes:,} distinct", *own.timing.cells()])
        rows.append([language, "PyTorch loop", f"{peer.prefixes:,}", *peer.timing.cells()])
        what = f"{language}, against the PyTorch loop"
        targets.append(_faster(what, 10, own.timing.warm, peer.timing.warm))
    table = markdown_table(["language", "sampler", "prefixes", *COLUMNS], rows)
    return _section(table, f"{peer.library}.", targets=targets)


def lloyd(setup: Setup) -> str:
    points = np.random.default_rng(0).standard_normal((_POINTS, _WIDTH), np.float32)
    work = (setup.stored(points), _LLOYD_K, _LLOYD_STEPS, setup.repeats)
    jobs = {
        "ours": ours.lloyd_steps,
        "scikit-learn": peers.sklearn_kmeans,
        "faiss": peers.faiss_kmeans,
    }
    runs = in_turns({name: (job, *work) for name, job in jobs.items()})
    inertias = {name: inertia(points, run.labels) for name, run in runs.items()}
    rows = [[name, f"{inertias[name]:,.0f}", *run.timing.cells()] for name, run in runs.items()]
    own = runs.pop("ours").timing.warm
    ratio = own / min(run.timing.warm for run in runs.values())
    excess = inertias["ours"] / min(inertias[name] for name in runs) - 1
    targets = [
        ("at most 1.5 times as long as the faster peer", f"{ratio:.2f} times", ratio <= 1.5),
        ("inertia within 1% of the better peer's", f"{excess:+.3%}", excess <= 0.01),
    ]
    libraries = "; ".join(run.library for run in runs.values())
    table = markdown_table(["k-means", "inertia", *COLUMNS], rows)
    return _section(table, f"{libraries}.", targets=targets)


def hidden_states(setup: Setup) -> str:
    rows, targets = [], []
    for language in LANGUAGES:
        tree = isolated(ours.sample, setup.network(language), SAMPLES)
        assert tree.features is not None
        copies = np.rint(tree.visits[: len(tree.features)] * SAMPLES).astype(int)
        points = np.repeat(tree.features, copies, axis=0)
        work = (setup.stored(points), _STATES_K, None, setup.repeats)
        jobs = {
            "ours": (ours.clustering, tree, _STATES_K, setup.repeats),
            "scikit-learn": (peers.sklearn_kmeans, *work),
            "faiss, all points": (peers.faiss_kmeans, *work),
            "faiss, its default subsample": (peers.faiss_kmeans, *work, True),
        }
        runs = in_turns(jobs)
        own = runs.pop("ours")
        fit = inertia(points, np.repeat(own.labels, copies))
        rows.append([language, "ours", f"{len(copies):,}", f"{fit:,.0f}", *own.timing.cells()])
        for name, run in runs.items():
            fit = inertia(points, run.labels)
            rows.append([language, name, f"{len(points):,}", f"{fit:,.0f}", *run.timing.cells()])
            what = f"{language}, against {name}"
            targets.append(_faster(what, 5, own.timing.warm, run.timing.warm))
    table = markdown_table(["language", "k-means", "points", "inertia", *COLUMNS], rows)
    return _section(table, targets=targets)


def extraction(setup: Setup) -> str:
    dates, parity, repeats = setup.network("mdY"), setup.network("parity0"), setup.repeats
    jobs = {
        "mdY, plain start": (ours.plain_start, dates, SAMPLES, _STATES_K, repeats),
        "mdY, ours": (ours.extraction, dates, True, repeats),
        "parity0, ours": (ours.extraction, parity, True, repeats),
        "parity0, ours, with its cache": (ours.extraction, parity, False, repeats),
    }
    runs = in_turns(jobs)
    peer, own, *others = (run.timing for run in runs.values())
    warm, cold = max(t.warm for t in others), max(t.first for t in others)
    targets = [
        _faster("mdY, against the plain start", 3, own.warm, peer.warm),
        ("parity0, either way: under 1 s warm", duration(warm), warm < 1),
        ("parity0, either way: under 10 s cold", duration(cold), cold < 10),
    ]
    return _section(*_extractions(runs), targets=targets)


def scale(setup: Setup) -> str:
    folder = setup.network("mdY")
    timed = in_turns({n: (ours.scaled_extraction, folder, n, setup.repeats) for n in _SIZES})
    found = [(run, isolated(ours.count_prefixes, folder, size)) for size, run in timed.items()]
    targets = []
    for size, (run, nodes), (last, fewer) in zip(_SIZES[1:], found[1:], found, strict=False):
        time, memory = run.timing.warm / last.timing.warm, run.timing.peak / last.timing.peak
        what = f"up to {size:,} samples: time and memory grow no faster than the prefixes"
        growth = f"time {time:.2f}, memory {memory:.2f}, prefixes {nodes / fewer:.2f} times"
        targets.append((what, growth, max(time, memory) <= nodes / fewer))
    targets.append(_fits(f"{_SIZES[-1]:,} samples", found[-1][0].timing.peak))
    runs = {
        f"{size:,} samples, {nodes:,} prefixes": run
        for size, (run, nodes) in zip(_SIZES, found, strict=True)
    }
    return _section(*_extractions(runs), targets=targets)


def wide(setup: Setup) -> str:
    del setup
    name = f"{_WIDE_TOKENS:,} tokens, {_WIDE_FEATURES} features"
    run = isolated(ours.wide_extraction, _WIDE_TOKENS, _WIDE_FEATURES)
    return _section(*_extractions({name: run}), targets=[_fits(name, run.timing.peak)])


def peak(setup: Setup) -> str:
    rates = isolated(arithmetic.products, setup.repeats)
    best = max(rate.per_second for rate in rates)
    rates += isolated(arithmetic.model_kernels, setup.network("mdY"), "mdY", SAMPLES, setup.repeats)
    rates += isolated(arithmetic.clustering_kernels, _POINTS, _WIDTH, _LLOYD_K, setup.repeats)
    rows = [
        [
            r.name,
            r.timing.cells()[0],
            f"{r.per_second / 1e9:.3g}",
            f"{100 * r.per_second / best:.3g}%",
        ]
        for r in rates
    ]
    return markdown_table(["kernel", COLUMNS[0], "best GFLOP/s", "share of the peak"], rows)


def inertia(points: np.ndarray, labels: np.ndarray) -> float:
    """The sum of squared distances to the mean of each point's cluster, in float64."""
    sizes, exact = np.bincount(labels), points.astype(np.float64)
    means = sum_rows(labels, exact, len(sizes)) / np.maximum(sizes, 1)[:, None]
    return float(((exact - means[labels]) ** 2).sum())


def _extractions(runs: dict[str, ours.Extracted]) -> tuple[str, str]:
    """A table of the runs, and one of their stages."""
    rows = [[name, run.outcome, *run.timing.cells()] for name, run in runs.items()]
    stages = dict.fromkeys(stage for run in reversed(runs.values()) for stage in run.stages)
    profile = [
        [stage, *(duration(r.stages[stage]) if stage in r.stages else "–" for r in runs.values())]
        for stage in stages
    ]
    return (
        markdown_table(["run", "outcome", *COLUMNS], rows),
        markdown_table(["stage", *runs], profile),
    )


def _faster(what: str, times: float, own: float, peer: float) -> Target:
    return f"{what}: at least {times} times faster", f"{peer / own:.1f} times", peer >= times * own


def _fits(what: str, peak: int) -> Target:
    return f"{what}: under {_MEMORY / 1e9:.0f} GB", f"{peak / 1e9:.2f} GB", peak < _MEMORY


def _section(*parts: str, targets: Sequence[Target]) -> str:
    rows = [[what, found, "yes" if met else "**no**"] for what, found, met in targets]
    return "\n\n".join([markdown_table(["target", "measured", "met"], rows), *parts])


TABLES: dict[str, Callable[[Setup], str]] = {
    table.__name__: table
    for table in (machine, sampling, lloyd, hidden_states, extraction, scale, wide, peak)
}
