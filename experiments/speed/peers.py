"""The peers' jobs. Each loads its own library and no other, which would add to its memory."""

import dataclasses
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.speed.measuring import Timing, measure

_SAME_LOGITS = 1e-3


@dataclasses.dataclass(frozen=True)
class Weights:
    """A GPT as plain arrays, with its logits on a few rows."""

    params: dict[str, Any]
    heads: int
    max_len: int
    tokens: np.ndarray
    logits: np.ndarray


@dataclasses.dataclass(frozen=True)
class Clustered:
    timing: Timing
    labels: np.ndarray
    library: str  # Its version, threads and BLAS kernel.


@dataclasses.dataclass(frozen=True)
class Sampled:
    timing: Timing
    prefixes: int  # That got features.
    library: str


def torch_sampling(weights: Weights, count: int, repeats: int) -> Sampled:
    import torch

    from experiments.speed.torch_gpt import TorchGPT, sample

    model = TorchGPT(weights.params, weights.heads)
    logits = model.logits(model.features(torch.tensor(weights.tokens, dtype=torch.int64)))
    error = np.abs(logits.numpy() - weights.logits).max()
    if not error < _SAME_LOGITS:
        raise ValueError(f"the PyTorch copy is another model: its logits are {error:.2g} off")
    timing, (_, features) = measure(lambda: sample(model, count, weights.max_len), repeats)
    library = f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads"
    return Sampled(timing, len(features), f"{library}, with logits within {error:.0e} of ours")


def sklearn_kmeans(file: pathlib.Path, k: int, steps: int | None, repeats: int) -> Clustered:
    """Exactly `steps` from the first k points, or with None the library's defaults."""
    import sklearn
    from sklearn.cluster import KMeans

    points = np.load(file)
    fixed = {} if steps is None else {"init": points[:k], "max_iter": steps, "tol": 0}

    def work() -> np.ndarray:
        return KMeans(k, random_state=0, **fixed).fit(points).labels_

    return _clustered(work, repeats, f"scikit-learn {sklearn.__version__}", "scipy")


def faiss_kmeans(
    file: pathlib.Path, k: int, steps: int | None, repeats: int, subsample: bool = False
) -> Clustered:
    """The same. Left to itself, faiss finds its centres on a `subsample` of 256 k points."""
    import faiss

    points = np.load(file)
    settings = {} if subsample else {"max_points_per_centroid": len(points)}
    settings |= {} if steps is None else {"niter": steps}

    def work() -> np.ndarray:
        found = faiss.Kmeans(points.shape[1], k, **settings)
        found.train(points, init_centroids=None if steps is None else points[:k])
        return found.assign(points)[1]

    return _clustered(work, repeats, f"faiss {faiss.__version__}", "faiss")


def _clustered(work: Callable[[], np.ndarray], repeats: int, name: str, vendor: str) -> Clustered:
    return Clustered(*measure(work, repeats), f"{name}, {blas(vendor)}")


def blas(vendor: str) -> str:
    """The BLAS in use that came with this package, or failing that every one in use."""
    import threadpoolctl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    own = [pool for pool in pools if vendor in pathlib.Path(pool["filepath"]).parent.name]
    return " and ".join(
        f"{pool['internal_api']} {pool['version']} with its {pool.get('architecture', 'own')} "
        f"kernel on {pool['num_threads']} threads"
        for pool in own or pools
    )
