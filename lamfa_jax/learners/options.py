"""The settings of an extraction. They check themselves, and need no JAX."""

import dataclasses

from lamfa_jax.checks import check_count, check_number, check_time_limit

METHODS = ("auto", "lamfa", "kmeans")
SELECTIONS = ("simple", "faithful")

NUM_SAMPLES = 10_000  # The default where the answer rests on the sample...
FEW_SAMPLES = 1_000  # ...and where it only shows the cuts and the usual lengths.
MAX_SAMPLES = 100_000_000
MAX_STATES = 20_000
MAX_CLUSTERS = 256
MAX_BATCH = 2**20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `extract_dfa` that do not describe the model."""

    num_samples: int | None = None
    seed: int = 0
    method: str = "auto"
    select: str = "simple"
    min_prob: float | None = None
    coverage: float | None = None
    time_limit: float | None = 300.0
    max_states: int = MAX_STATES
    max_nodes: int = 1_000_000

    def sample_sizes(self, costly: bool) -> tuple[int, int]:
        """The strings to fit on, and those to score on. A `costly` model is asked little else."""
        asks = (self.method, self.select) == ("auto", "simple") and not costly
        count = self.num_samples or (FEW_SAMPLES if asks else NUM_SAMPLES)
        return count, min(count, max(count // 5, 500), 20_000)

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("select", SELECTIONS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"unknown {name} {value!r}; the choices are {', '.join(choices)}")
        if self.num_samples is not None:
            check_count("num_samples", self.num_samples, 1, MAX_SAMPLES)
        check_count("seed", self.seed, 0)
        check_count("max_states", self.max_states, 1, MAX_STATES)
        check_count("max_nodes", self.max_nodes, 1)
        if self.min_prob is not None:
            check_number("min_prob", self.min_prob, above_zero=False, below=1)
        if self.coverage is not None:
            check_number("coverage", self.coverage, above_zero=True, below=1)
        check_time_limit(self.time_limit)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PaperOptions:
    """The constants of the methods "lamfa" and "kmeans". The paper gives only `k_gain`.

    Attributes:
      k: The number of clusters. By default it rises from `k_step`, in steps of `k_step`.
      k_step: The step in the search for k.
      max_k: Where that search ends.
      k_gain: τ. A larger k is taken only if it gains more than this, in percentage points.
      temperature: T, which sharpens the distribution of the next cluster.
      output_threshold: τ_o. A cluster cannot emit a token that is less likely than this.
      edge_threshold: A sharpened transition that is less likely than this is no NFA edge.
    """

    k: int | None = None
    k_step: int = 8
    max_k: int = MAX_CLUSTERS
    k_gain: float = 0.1
    temperature: float = 0.1
    output_threshold: float = 0.02
    edge_threshold: float = 0.05

    def __post_init__(self) -> None:
        if self.k is not None:
            check_count("k", self.k, 1, MAX_CLUSTERS)
        check_count("k_step", self.k_step, 1, MAX_CLUSTERS)
        check_count("max_k", self.max_k, 1, MAX_CLUSTERS)
        check_number("k_gain", self.k_gain, above_zero=False)
        check_number("temperature", self.temperature, above_zero=True)
        check_number("output_threshold", self.output_threshold, above_zero=False, below=1)
        check_number("edge_threshold", self.edge_threshold, above_zero=False, below=1)
