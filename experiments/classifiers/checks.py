"""What each check of the default method finds when it runs alone, which decides their order."""

import statistics
import time
from collections.abc import Sequence

from experiments import markdown
from experiments.classifiers.networks import Network
from lamfa_jax.learners.lstar.api import extract_lstar
from lamfa_jax.learners.lstar.batching import Clock
from lamfa_jax.learners.lstar.equivalence import DefaultOracle
from lamfa_jax.learners.lstar.membership import CACHE_BYTES
from lamfa_jax.learners.lstar.state_graph import StateGraph

CHECKS = ("short words", "detours", "random tests", "far states", "abstraction")
_MAX_STATES = 14


def print_checks(networks: Sequence[Network], seed: int) -> None:
    """Each check meets each small hypothesis that the default refuted, with a cache of its own."""
    seconds: dict[str, list[float]] = {name: [] for name in CHECKS}
    lengths: dict[str, list[int]] = {name: [] for name in CHECKS}
    for network in networks:
        result = extract_lstar(network.acceptor, max_states=_MAX_STATES, seed=seed)
        for dfa in result.hypotheses[: len(result.counterexamples)]:
            for name in CHECKS:
                teacher = StateGraph(network.acceptor, Clock(), CACHE_BYTES)
                check = dict(DefaultOracle(teacher, [], seed, 1).checks())[name]
                start = time.perf_counter()
                word = check(dfa)
                seconds[name].append(time.perf_counter() - start)
                lengths[name] += [] if word is None else [len(word)]
    columns = ["Check", "Refuted", "Mean length of the word", "Median time, ms"]
    markdown.show(f"Checks alone: {len(seconds[CHECKS[0]])} wrong hypotheses", columns)
    for name in CHECKS:
        length = f"{statistics.mean(lengths[name]):.1f}" if lengths[name] else ""
        markdown.show_row(
            [name, len(lengths[name]), length, f"{1e3 * statistics.median(seconds[name]):.2f}"]
        )
