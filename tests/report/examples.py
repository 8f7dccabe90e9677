"""Automata and results of the shapes that strain a report."""

import numpy as np

from lamfa_jax import DFA, PDFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.results.result import Fault, FrontierPoint, LStarResult, LStarSettings, Refutation
from tests.example_results import parity_result


def random_dfa(seed, size, symbols):
    rng = np.random.default_rng(seed)
    delta = rng.integers(size, size=(size, len(symbols)))
    return DFA(tuple(symbols), delta, np.append(rng.random(size - 1) < 0.3, True)).minimize()


def street_map(size):
    """Walks on a torus of about `size` crossings, with a fifth of the streets closed."""
    side, rng = int(size**0.5) + 1, np.random.default_rng(0)
    moves = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
    edges = {
        (x * side + y, name): (x + dx) % side * side + (y + dy) % side
        for x in range(side)
        for y in range(side)
        for name, (dx, dy) in moves.items()
        if rng.random() < 0.8
    }
    return DFA.from_edges(tuple(moves), edges, range(side * side)).minimize()


def uniform_pdfa(dfa):
    """Of a minimal DFA, without its sink."""
    kept = dfa.live | (np.arange(len(dfa.live)) == 0)
    delta = np.where(dfa.live[dfa.delta], kept.cumsum()[dfa.delta] - 1, 0)[kept]
    allowed = np.column_stack([dfa.live[dfa.delta], dfa.accepting])[kept]
    return PDFA(dfa.symbols, delta, np.full(allowed.shape, 1 / allowed.shape[1]), allowed)


def result_of(dfa, **changes):
    dfa = dfa.minimize()
    fields = {"regex": None, "regex_reason": "it would be too long", "disagreements": ()}
    if dfa.num_states < 40:
        regex = to_regex(dfa)
        fields |= {"regex": regex.pattern, "regex_reason": regex.reason}
    fields |= {"dfa": dfa, "pdfa": uniform_pdfa(dfa), "frontier": ()}
    return parity_result(**fields | changes)


def result_with_frontier(dfas, **changes):
    """The last automaton is the result."""
    points = tuple(
        FrontierPoint(num_states=pdfa.num_states, kl=1 / pdfa.num_states, dfa=dfa, pdfa=pdfa)
        for dfa, pdfa in zip(dfas, map(uniform_pdfa, dfas), strict=True)
    )
    return result_of(dfas[-1], frontier=points, kl=points[-1].kl, **changes)


def faulty_classifier(**changes):
    """A network meant to accept 1*, which also accepts 110."""
    hypotheses = tuple(DFA.from_regex(x, symbols="01") for x in ("[01]*", "1*", "1*|110"))
    fields = {
        "dfa": hypotheses[-1],
        "verdict": "regular",
        "verdict_reason": "no test found a counterexample",
        "stop_reason": "converged",
        "hypotheses": hypotheses,
        "counterexamples": (tuple("0"), tuple("110")),
        "refutations": (
            Refutation(accepted=False, found_by="short words", seconds=0.01),
            Refutation(accepted=True, found_by="random words", seconds=0.25),
        ),
        "faults": (Fault(word=tuple("110"), accepted=True, seconds=0.25),),
        "has_intended": False,
        "simplest": 1,
        "simplest_fit": 0.99,
        "settings": LStarSettings(method="auto", seed=0, time_limit=60, max_states=99, effort=1),
        "queries": 1_500,
        "model_calls": 12,
        "seconds": 0.5,
    }
    return LStarResult(**fields | changes)
