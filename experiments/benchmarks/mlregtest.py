"""Networks trained on languages of MLRegTest (van der Poel et al., CC BY 4.0)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmarks.cases import Bench, Table
from experiments.benchmarks.trained import trained_case
from lamfa_jax import DFA, PDFA
from lamfa_jax.automata.att import read_att
from lamfa_jax.data.dataset import Dataset, dataset_from_words, walk_dataset

LANGUAGES = 30
MOST_STATES = 20
NETWORK = "lstm_small"
STRINGS = 50_000
LONGEST = 32
RARE_VISITS = 0.02  # A state that the uniform walk visits less than this, per string, is rare.
MOST_TILT = 8  # Between the likeliest and the least likely step of a tilted walk.


def mlregtest(bench: Bench) -> Table:
    """The paper's uniform walk and, if that hardly visits some state, a walk that does.

    A network cannot learn a state that its data never shows, however valid its samples.
    """
    paths = sorted(bench.data("mlregtest").glob("att/*.att"))
    languages = {path.stem: read_att(path).minimize() for path in paths}
    small = [name for name, dfa in languages.items() if dfa.num_states <= MOST_STATES]
    table: Table = {}
    for language in np.random.default_rng(bench.seed).permutation(small)[:LANGUAGES].tolist():
        truth = languages[language]
        walks = {"uniform": partial(walk_dataset, truth, num_strings=STRINGS, max_len=LONGEST)}
        if has_rare_state(truth):
            walks["tilted"] = partial(tilted_dataset, truth)
        for walk, dataset in walks.items():
            folder = bench.checkpoint_dir / "mlregtest" / f"{language}-{walk}"
            table[folder.name] = partial(trained_case, folder, truth, dataset, NETWORK)
    return table


def has_rare_state(truth: DFA) -> bool:
    allowed = truth.allowed
    visits, ends = _visits(jnp.zeros(allowed.shape), truth.delta, allowed)
    return np.asarray(visits / ends)[truth.live].min() < RARE_VISITS


def tilted_dataset(truth: DFA) -> Dataset:
    allowed = truth.allowed
    tilt = jnp.zeros(allowed.shape)
    for _ in range(100):
        tilt = _tilt_further(tilt, truth.delta, allowed, truth.live)
    probs = np.asarray(_step_probs(tilt, allowed), np.float64)
    walk = PDFA(truth.symbols, truth.delta, probs / probs.sum(axis=1, keepdims=True), allowed)
    words = [word for word in walk.sample(2 * STRINGS) if len(word) <= LONGEST][:STRINGS]
    return dataset_from_words(words, symbols=truth.symbols, truth=truth, max_len=LONGEST)


def _step_probs(tilt: jax.Array, allowed: np.ndarray) -> jax.Array:
    return jax.nn.softmax(jnp.where(allowed, tilt, -50.0))


@jax.jit
def _visits(tilt: jax.Array, delta: np.ndarray, allowed: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Of the walks that end within LONGEST symbols: their visits to each state, and their share."""
    probs = _step_probs(tilt, allowed)
    moves = jnp.einsum("qs,qsr->qr", probs[:, :-1], jax.nn.one_hot(delta, len(delta)))

    def advance(carry: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple, tuple]:
        at, ending = carry
        return (at @ moves, probs[:, -1] + moves @ ending), carry

    start = (jax.nn.one_hot(0, len(delta)), probs[:, -1])
    at, ending = jax.lax.scan(advance, start, length=LONGEST + 1)[1]
    return (at * ending[::-1]).sum(axis=0), ending[-1, 0]


@jax.jit
def _tilt_further(
    tilt: jax.Array, delta: np.ndarray, allowed: np.ndarray, live: np.ndarray
) -> jax.Array:
    """One step of ascent on the mean log of the states' visits, and on ending in time."""

    def spread(tilt: jax.Array) -> jax.Array:
        visits, ends = _visits(tilt, delta, allowed)
        return jnp.log(visits + 1e-30).mean(where=live) + 4 * jnp.log(ends)

    return jnp.clip(tilt + jax.grad(spread)(tilt), -np.log(MOST_TILT) / 2, np.log(MOST_TILT) / 2)
