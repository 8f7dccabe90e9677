"""Random automata, and slow or third-party versions of what the automata layer computes."""

import itertools

import interegular
import numpy as np
from automata.fa.dfa import DFA as LibraryDFA

from lamfa_jax.automata.dfa import DFA


def words_up_to(symbols, max_length):
    for length in range(max_length + 1):
        yield from itertools.product(symbols, repeat=length)


def random_dfa(seed, max_states=7, symbols="ab"):
    """Half of these have a sink that takes many edges, as extracted automata do."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, max_states + 1))
    delta = rng.integers(size, size=(size + 1, len(symbols)))
    delta[rng.random(delta.shape) < rng.choice([0, 0.3])] = size
    delta[size] = size
    return DFA(tuple(symbols), delta, np.append(rng.random(size) < 0.5, False))


def multiples_of(divisor):
    delta = (2 * np.arange(divisor)[:, None] + np.arange(2)) % divisor
    return DFA(("0", "1"), delta, np.arange(divisor) == 0)


def up_to_length(dfa, max_length):
    """The product of a DFA and a length counter."""
    size = len(dfa.delta)
    layers = [dfa.delta + size * (length + 1) for length in range(max_length)]
    layers.append(np.full((size + 1, len(dfa.symbols)), size * (max_length + 1)))
    accepting = np.append(np.tile(dfa.accepting, max_length + 1), False)
    return DFA(dfa.symbols, np.concatenate(layers), accepting)


def to_library(dfa):
    return LibraryDFA(
        states=set(range(len(dfa.delta))),
        input_symbols=set(dfa.symbols),
        transitions={
            state: dict(zip(dfa.symbols, row, strict=True))
            for state, row in enumerate(dfa.delta.tolist())
        },
        initial_state=0,
        final_states=set(np.flatnonzero(dfa.accepting).tolist()),
    )


def from_interegular(pattern, symbols):
    fsm = interegular.parse_pattern(pattern).to_fsm()
    number = {q: i for i, q in enumerate(sorted(fsm.states, key=lambda q: q != fsm.initial))}
    edges = {
        (number[state], symbol): number[row[fsm.alphabet[symbol]]]
        for state, row in fsm.map.items()
        for symbol in symbols
        if fsm.alphabet[symbol] in row
    }
    return DFA.from_edges(symbols, edges, [number[state] for state in fsm.finals])
