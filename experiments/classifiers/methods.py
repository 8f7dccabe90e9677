"""Ways from a network to an automaton, under one time limit and with one kind of outcome."""

import dataclasses
import functools
import random
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments.classifiers import baselines
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.lstar.api import extract_lstar
from lamfa_jax.teachers.acceptor import Acceptor

WALKS_PER_STATE, WALK_LENGTH = 100, 12


@dataclasses.dataclass(frozen=True)
class Task:
    acceptor: Acceptor
    words: Sequence[Word]  # For k-means.
    examples: Sequence[Word]  # For L*: the shortest of those that it accepts, and rejects.
    time_limit: float
    seed: int


@dataclasses.dataclass(frozen=True)
class Outcome:
    hypotheses: Sequence[DFA]  # The last is the result.
    counterexamples: Sequence[Word]  # Number i refutes hypothesis i.
    queries: int
    finished: bool  # No limit ended the run.
    seconds: float = 0.0
    steps: int = 0  # Rows that the network's step function was given.


def run(method: str, task: Task) -> Outcome:
    """Times the method and counts its steps from outside, in the same way for all."""
    steps = 0

    def step(states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        nonlocal steps
        steps += len(states)
        return task.acceptor.step(states, indices)

    counted = dataclasses.replace(task, acceptor=dataclasses.replace(task.acceptor, step=step))
    start = time.perf_counter()
    outcome = METHODS[method](counted)
    return dataclasses.replace(outcome, seconds=time.perf_counter() - start, steps=steps)


def _quantization(task: Task) -> Outcome:
    found = baselines.quantize(task.acceptor, time_limit=task.time_limit)
    return Outcome([found.dfa], [], found.queries, found.complete)


def _kmeans(task: Task) -> Outcome:
    found = baselines.cluster(task.acceptor, task.words, seed=task.seed)
    return Outcome([found.dfa], [], found.queries, True)


def _lstar(task: Task, **options: Any) -> Outcome:
    options |= {"time_limit": task.time_limit, "seed": task.seed}
    result = extract_lstar(task.acceptor, examples=task.examples, **options)
    finished = result.stop_reason == "converged"
    return Outcome(result.hypotheses, result.counterexamples, result.queries, finished)


def _aalpy(task: Task) -> Outcome:
    """KV with the random W-method. It has no time limit, so the network enforces one."""
    import aalpy

    acceptor, deadline = task.acceptor, time.perf_counter() + task.time_limit
    indices = {symbol: np.array([index]) for index, symbol in enumerate(acceptor.symbols)}
    hypotheses: list[DFA] = []
    counterexamples: list[Word] = []
    queries = 0

    class System(aalpy.SUL):
        def pre(self) -> None:
            nonlocal queries
            queries += 1
            if hypotheses and time.perf_counter() > deadline:
                raise TimeoutError
            self.state = acceptor.initial_state[None]

        def post(self) -> None:
            pass

        def step(self, letter: str | None) -> bool:
            if letter is not None:
                self.state = acceptor.step(self.state, indices[letter])
            return bool(acceptor.accepts(self.state)[0])

    class Oracle(aalpy.RandomWMethodEqOracle):
        def find_cex(self, hypothesis: Any) -> Word | None:
            hypotheses.append(_from_aalpy(hypothesis, acceptor.symbols))
            word = super().find_cex(hypothesis)
            counterexamples.extend([tuple(word)] if word else [])
            return word

    random.seed(task.seed)  # AALpy draws from the global generator.
    system, symbols = System(), list(acceptor.symbols)
    oracle = Oracle(symbols, system, walks_per_state=WALKS_PER_STATE, walk_len=WALK_LENGTH)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of hypotheses that are not minimal.
            aalpy.run_KV(symbols, system, oracle, "dfa", print_level=0)
    except TimeoutError:
        return Outcome(hypotheses, counterexamples, queries, False)
    return Outcome(hypotheses, counterexamples, queries, True)


def _from_aalpy(automaton: Any, symbols: Sequence[str]) -> DFA:
    states = sorted(automaton.states, key=lambda state: state is not automaton.initial_state)
    number = {id(state): index for index, state in enumerate(states)}
    delta = [[number[id(state.transitions[symbol])] for symbol in symbols] for state in states]
    return DFA(tuple(symbols), np.array(delta), np.array([x.is_accepting for x in states]))


LABELS = {
    "quantization": "Quantization",
    "kmeans": "k-means",
    "random": "Random sampling",
    "paper": "The paper's",
    "auto": "**Default**",
    "thorough": "Default, `effort=4`",
    "aalpy": "AALpy KV",
}
METHODS: dict[str, Callable[[Task], Outcome]] = {
    "quantization": _quantization,
    "kmeans": _kmeans,
    "random": functools.partial(_lstar, method="random"),
    "paper": functools.partial(_lstar, method="paper"),
    "auto": functools.partial(_lstar, method="auto"),
    "thorough": functools.partial(_lstar, effort=4),
    "aalpy": _aalpy,
}
