"""Networks trained on languages of MLRegTest (van der Poel et al., CC BY 4.0)."""

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmarks.runs import Bench, Run, print_heading, print_row, print_totals
from experiments.benchmarks.trained import network_valid_rate, train
from lamfa_jax.automata.att import read_att
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.data.dataset import Dataset, dataset_from_words, walk_dataset

LANGUAGES = 30
MOST_STATES = 20
NETWORK = "lstm_small"
STRINGS = 50_000
LONGEST = 32
LEARNED = 0.99
RARE_VISITS = 0.02  # A state that the uniform walk visits less than this, per string, is rare.
MOST_TILT = 8  # Between the likeliest and the least likely step of a tilted walk.


def draw_languages(bench: Bench) -> dict[str, DFA]:
    paths = sorted(bench.data("mlregtest").glob("att/*.att"))
    languages = {path.stem: read_att(path).minimize() for path in paths}
    names = [name for name, dfa in languages.items() if dfa.num_states <= MOST_STATES]
    drawn = np.random.default_rng(bench.seed).permutation(names)[:LANGUAGES]
    return {name: languages[name] for name in drawn.tolist()}


def datasets(name: str, truth: DFA) -> dict[str, Dataset]:
    """The paper's uniform walk and, if that hardly visits some state, a walk that does.

    A network cannot learn a state that its data never shows, however valid its samples.
    """
    found = {"uniform": walk_dataset(truth, name=name, num_strings=STRINGS, max_len=LONGEST)}
    allowed = np.column_stack([truth.live[truth.delta], truth.accepting])
    tilt = jnp.zeros(allowed.shape)
    visits, ends = _visits(tilt, truth.delta, allowed)
    if np.asarray(visits / ends)[truth.live].min() < RARE_VISITS:
        for _ in range(100):
            tilt = _tilt_further(tilt, truth.delta, allowed, truth.live)
        probs = np.asarray(_step_probs(tilt, allowed), np.float64)
        walk = PDFA(truth.symbols, truth.delta, probs / probs.sum(axis=1, keepdims=True), allowed)
        words = [word for word in walk.sample(2 * STRINGS) if len(word) <= LONGEST][:STRINGS]
        found["tilted"] = dataset_from_words(
            words, name=name, symbols=truth.symbols, truth=truth, max_len=LONGEST
        )
    return found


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


def mlregtest(bench: Bench) -> None:
    languages = draw_languages(bench)
    print_heading("MLRegTest", ["language", "states", "walk", "valid", *bench.methods])
    uniform: list[tuple[float, list[Run]]] = []
    covering = []
    for name, truth in languages.items():
        outcomes = []
        for walk, dataset in datasets(name, truth).items():
            model = train(bench, dataset, NETWORK)
            valid, runs = network_valid_rate(model, truth), bench.run(model, truth)
            outcomes.append((valid, runs))
            print_row([name, truth.num_states, walk, f"{valid:.2%}", *runs])
        uniform.append(outcomes[0])
        covering.append(outcomes[-1])
    for label, outcomes in (("uniform walk", uniform), ("tilted where a state is rare", covering)):
        learned = [runs for valid, runs in outcomes if valid >= LEARNED]
        print_totals(f"{label}, networks at least {LEARNED:.0%} valid", 3, learned)
