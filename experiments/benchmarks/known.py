"""Tables in which a known automaton plays the network."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmarks import targets
from experiments.benchmarks.cases import Bench, Case, Model, Record, Table
from lamfa_jax import DFA, PDFA, Result
from lamfa_jax.teachers.known import play

RANDOM_AUTOMATA = 60
PLANTINGS = 20


def played(truth: DFA) -> Case:
    return Case(*play(truth), truth, facts={"true_states": truth.num_states})


def wobbling(pdfa: PDFA, amplitude: float) -> Model:
    """Each logit is off by `amplitude` times the sine of a hash of the prefix and the token."""
    params, exact = play(pdfa, jitter=0)

    def read(digest: jax.Array, token: jax.Array) -> tuple[jax.Array, jax.Array]:
        return ((digest * 131 + token + 7) % 32_749,) * 2

    def apply(params: Any, tokens: jax.Array) -> jax.Array:
        digests = jax.lax.scan(read, jnp.zeros(len(tokens), jnp.int32), tokens.T)[1].T
        phases = digests[..., None] * jnp.arange(1, len(exact.symbols) + 1)
        return exact(params, tokens) + amplitude * jnp.sin(phases)

    return params, dataclasses.replace(exact, apply=apply)


def divisibility(bench: Bench) -> Table:
    return {f"by{n}": partial(played, targets.divisible_by(n)) for n in range(3, 14)}


def random_automata(bench: Bench) -> Table:
    def case(seed: int) -> Case:
        return played(targets.random_dfa(np.random.default_rng(seed), (10, 100), (2, 8)))

    return {f"seed{bench.seed + n}": partial(case, bench.seed + n) for n in range(RANDOM_AUTOMATA)}


def uhl(bench: Bench) -> Table:
    def case(number: int) -> Case:
        target = targets.uhl(number)

        def score(result: Result) -> Record:
            size, fit = result.pdfa.num_states, result.fit
            outcome = "exact" if size == target.num_states else "differs"
            return {
                "outcome": outcome,
                "states": size,
                "kl": fit.kl,
                "wer": fit.wer,
                "ndcg": fit.ndcg,
            }

        facts: dict[str, float] = {"true_states": target.num_states}
        return Case(*play(target), kwargs={"select": "faithful"}, facts=facts, score=score)

    return {f"uhl{number}": partial(case, number) for number in (1, 2, 3)}


def planted_faults(bench: Bench) -> Table:
    """A fault is found if it is in the automaton ("exact") or among the disagreements."""

    def case(seed: int) -> Case:
        rng, planted = np.random.default_rng(seed), None
        while planted is None:
            sound = targets.random_dfa(rng, (5, 20), (2 + seed % 3,) * 2)
            planted = targets.plant_fault(rng, sound)
        faulty, prefix = planted

        def score(result: Result) -> Record:
            # A disagreement shows the fault only if the fault is its cause.
            listed = any(
                faulty.accepts(d.word) != sound.accepts(d.word) for d in result.disagreements
            )
            return {"outcome": "listed"} if listed and result.dfa.difference(faulty) else {}

        facts: dict[str, float] = {"true_states": faulty.num_states, "depth": len(prefix)}
        return Case(*play(faulty), faulty, facts=facts, score=score)

    return {f"seed{bench.seed + n}": partial(case, bench.seed + n) for n in range(PLANTINGS)}
