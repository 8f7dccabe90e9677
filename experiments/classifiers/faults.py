"""How soon a network's faults turn up, and how a large known automaton is learned."""

from collections.abc import Sequence

import numpy as np

from experiments import markdown, program
from experiments.classifiers.comparison import network_labels
from experiments.classifiers.networks import Network
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar.api import extract_lstar
from lamfa_jax.teachers.acceptor import Acceptor, Classifier

_DEEPEST, _SHOWN_DEPTHS = 30, 8


def print_faults(networks: Sequence[Network], time_limit: float, seed: int) -> None:
    """The default method, told the intended language and given no example."""
    columns = ["Network", "First fault after, s", "Shortest", "The network", "Depths counted"]
    markdown.show("Faults", columns)
    for network in networks:
        intended = network.target or network.intended
        result = extract_lstar(
            network.acceptor, intended=intended, time_limit=time_limit, seed=seed
        )
        words = [fault.word for fault in result.faults]
        if (network_labels(network.acceptor, words) == [*map(network.intended, words)]).any():
            raise ValueError(f"{network.name} is right about a word that was reported as a fault")
        cells = ["none", "", ""]
        if result.faults:
            fault, seconds = result.faults[0], min(fault.seconds for fault in result.faults)
            word = f"`{''.join(fault.word)}`" if fault.word else "the empty string"
            cells = [f"{seconds:.3f}", word, "accepts" if fault.accepted else "rejects"]
        depths = [] if network.target else [*dict.fromkeys(map(_depth, result.hypotheses))]
        markdown.show_row([network.name, *cells, ", ".join(map(str, depths[:_SHOWN_DEPTHS]))])


def _depth(dfa: DFA) -> int | str:
    """The n up to which it accepts n opening and n closing parentheses, and not n - 1 closing."""
    for depth in range(1, _DEEPEST + 1):
        word = "(" * depth + ")" * depth
        if not dfa.accepts(word) or dfa.accepts(word[:-1]):
            return depth - 1
    return "all"


def print_large(seed: int) -> None:
    """A random automaton of 500 states over 10 symbols plays the network, in three ways."""
    rng, size, symbols = np.random.default_rng(seed), 500, tuple("0123456789")
    dfa = DFA(symbols, rng.integers(size, size=(size, len(symbols))), rng.random(size) < 0.5)
    one_hot = np.eye(size, dtype=np.float32)

    def step(states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return one_hot[dfa.delta[states.argmax(axis=1), indices]]

    def drift(states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return step(states, indices) + 0.3 * np.roll(states, 1, axis=1)

    def accepts(states: np.ndarray) -> np.ndarray:
        return dfa.accepting[states.argmax(axis=1)]

    networks: dict[str, Acceptor | Classifier] = {
        "`Acceptor`, one-hot states": Acceptor(symbols, one_hot[0], step, accepts),
        "`Acceptor`, states that never repeat": Acceptor(symbols, one_hot[0], drift, accepts),
        "`Classifier`": Classifier(symbols, lambda words: [*map(dfa.accepts, words)]),
    }
    columns = ["Played as", "Exact", "States", "Seconds", "Queries", "Peak memory so far"]
    markdown.show("A known automaton", columns)
    for name, network in networks.items():
        result = extract_lstar(network, seed=seed)
        peak = program.peak_bytes()
        exact = "yes" if result.dfa.difference(dfa) is None else "NO"
        figures = [f"{result.seconds:.1f}", f"{result.queries:,}", f"{peak / 1e9:.2f} GB"]
        markdown.show_row([name, exact, result.dfa.num_states, *figures])
