"""Measures `audit` on automata that play the model.

    python -m experiments.audits --tables=planted
    python -m experiments.audits --tables=map --edges=streets.tsv

`planted` hides one false edge in an automaton of 100 states. Plain sampling, with a cache, reads
the tokens after which it would have met that edge with probability 95%: they are worked out
exactly. `map` lets a table of edges play the model, with one false street.
"""

import math
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments import markdown, program
from experiments.benchmarks.targets import random_dfa
from lamfa_jax.auditing.api import audit
from lamfa_jax.auditing.rule import make_rule
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.data.edges import read_edges
from lamfa_jax.results.audit import Audit
from lamfa_jax.teachers.known import play, uniform_walk

PLANTED, TRIALS, STATES, STOPPING = 0.001, 20, 100, 0.02


def with_false_edge(
    rng: np.random.Generator, walk: PDFA, live: np.ndarray
) -> tuple[PDFA, int, int]:
    """The walk with one more step, drawn evenly from the illegal ones, and its state and symbol."""
    state, symbol = rng.choice(np.argwhere(~walk.allowed[:, :-1] & live[:, None])).tolist()
    delta, probs = walk.delta.copy(), walk.probs.copy()
    probs[state] *= 1 - PLANTED
    delta[state, symbol], probs[state, symbol] = rng.choice(np.flatnonzero(live)), PLANTED
    return PDFA(walk.symbols, delta, probs, probs > 0), state, symbol


def plain_tokens(walk: PDFA, state: int) -> float:
    """From the expected visits of a sample to each state."""
    moves = np.zeros((walk.num_states,) * 2)
    np.add.at(moves, (np.arange(len(moves))[:, None], walk.delta), walk.probs[:, :-1])
    visits = np.linalg.solve(np.eye(len(moves)) - moves.T, np.eye(len(moves))[0])
    return float(math.log(20) / (visits[state] * PLANTED) * visits.sum())


def names_just(result: Audit, state: int, symbol: str) -> bool:
    edges = [(edge.state, edge.symbol) for edge in result.false_edges]
    return edges == [(state, symbol)] and set(result.examples()) == set(edges)


def planted(seed: int) -> None:
    columns = ["num_samples", "found and named", "false alarms", "median tokens", "most"]
    markdown.show(
        "A planted false edge", [*columns, "plain sampling, median", "median ratio", "least"]
    )
    for num_samples in (None, 1):
        found, alarms, ours, plain = 0, 0, [], []
        for trial in range(seed, seed + TRIALS):
            rng = np.random.default_rng(trial)
            rule = random_dfa(rng, (STATES, STATES + 40), (4, 4))
            faulty, state, symbol = with_false_edge(rng, uniform_walk(rule), rule.live)
            result = audit(*play(faulty), rule, num_samples=num_samples)
            found += names_just(result, state, rule.symbols[symbol])
            alarms += bool(audit(*play(rule), rule, num_samples=num_samples).false_edges)
            ours.append(sum(result.tokens.values()))
            plain.append(plain_tokens(uniform_walk(rule), state))
        ratios = [theirs / own for theirs, own in zip(plain, ours, strict=True)]
        costs = statistics.median(ours), max(ours), *map(statistics.median, (plain, ratios))
        counts = (f"{found} of {TRIALS}", f"{alarms} of {TRIALS}")
        markdown.show_row(
            [num_samples or "default", *counts, *(f"{x:,.0f}" for x in (*costs, min(ratios)))]
        )


def whole_map(edges: Path, seed: int) -> None:
    symbols = sorted({edge.symbol for edge in read_edges(edges, ())})
    rule: DFA = make_rule(edges, symbols, None, None).dfa
    streets = rule.live[rule.delta]
    probs = np.column_stack(
        [streets / streets.sum(axis=1, keepdims=True).clip(1), [STOPPING] * len(streets)]
    )
    walk = PDFA(rule.symbols, rule.delta, probs / probs.sum(axis=1, keepdims=True), probs > 0)
    faulty, state, symbol = with_false_edge(np.random.default_rng(seed), walk, rule.live)
    began = time.process_time()
    result = audit(*play(faulty), edges)
    seconds = time.process_time() - began
    cells = [rule.num_states, result.states_reached, names_just(result, state, symbols[symbol])]
    columns = ["states", "reached", "just the false street", "CPU seconds", "peak MB"]
    markdown.show(edges.name, columns, [[*cells, f"{seconds:.1f}", program.peak_bytes() // 10**6]])


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, ("planted", "map"))
    parser.add_argument("--edges", type=Path, help="A table of edges, with a header.")
    parser.add_argument("--seed", type=program.at_least(0), default=0, help="Draws the cases.")
    flags = parser.parse_args(args)
    if "map" in flags.tables and flags.edges is None:
        raise ValueError("the table map needs --edges")
    if "planted" in flags.tables:
        planted(flags.seed)
    if "map" in flags.tables:
        whole_map(flags.edges, flags.seed)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
