"""The peers' k-means. Each job loads only its own library, since others would add memory."""

from pathlib import Path

import numpy as np

from experiments.speed.measuring import Work


def sklearn_kmeans(file: Path, k: int, steps: int | None = None) -> Work:
    """Exactly `steps` from the first k points, or else the library's defaults."""
    from sklearn.cluster import KMeans

    points = np.load(file)
    fixed = {"init": points[:k], "max_iter": steps, "tol": 0} if steps else {}
    return Work(
        lambda: KMeans(k, random_state=0, **fixed).fit(points).labels_,
        lambda labels: f"inertia {inertia(points, labels):,.0f}; {blas('scipy')}",
    )


def faiss_kmeans(file: Path, k: int, steps: int | None = None, subsample: bool = False) -> Work:
    """The same. Left to itself, faiss finds its centres on a `subsample` of 256 k points."""
    import faiss

    points = np.load(file)
    settings = {} if subsample else {"max_points_per_centroid": len(points)}

    def run() -> np.ndarray:
        found = faiss.Kmeans(points.shape[1], k, **settings | ({"niter": steps} if steps else {}))
        found.train(points, init_centroids=points[:k] if steps else None)
        return found.assign(points)[1]

    return Work(run, lambda labels: f"inertia {inertia(points, labels):,.0f}; {blas('faiss')}")


def inertia(points: np.ndarray, labels: np.ndarray) -> float:
    """The sum of squared distances to the mean of each point's cluster, in float64."""
    clusters = (points[labels == label].astype(float) for label in np.unique(labels))
    return sum(cluster.var(axis=0).sum() * len(cluster) for cluster in clusters)


def blas(package: str) -> str:
    """The BLAS that came with a package. A kernel for the wrong processor can slow it."""
    import threadpoolctl

    return ", ".join(
        f"{pool['internal_api']} {pool.get('architecture', '')} on {pool['num_threads']} threads"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas" and package in Path(pool["filepath"]).parent.name
    )
