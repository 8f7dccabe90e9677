"""Mealy machines of real protocols play the network, for us and for AALpy's KV learner.

A symbol is an input with its output. The model walks at random, and may stop anywhere.
"""

import itertools
import pathlib
import random
import time
from functools import partial
from typing import Any

import aalpy
import jax
import numpy as np

from experiments.benchmarks.cases import Bench, Case, Record, Table, Word
from experiments.benchmarks.known import wobbling
from lamfa_jax import DFA, PDFA

STOP = 0.05
WOBBLE = 0.3
# KV is handed a cut that is right for these models, where we have to find one.
CUT = 1e-3
KV_SECONDS = 120
# An equivalence query of KV has as many walks as we have samples, and about as long.
WALKS, WALK_LENGTH, WALKS_PER_CALL = 10_000, round(1 / STOP), 250
DEAD = b""  # The output after a forbidden step.


def protocols(bench: Bench) -> Table:
    return {
        path.stem: partial(machine, path) for path in sorted(bench.data("protocols").glob("*.dot"))
    }


def machine(path: pathlib.Path) -> Case:
    mealy = aalpy.load_automaton_from_file(path, "mealy")
    states = list(dict.fromkeys([mealy.initial_state, *mealy.states]))
    edges = {
        (number, f"{symbol}/{state.output_fun[symbol]}"): states.index(target)
        for number, state in enumerate(states)
        for symbol, target in state.transitions.items()
    }
    truth = DFA.from_edges(
        sorted({label for _, label in edges}), edges, range(len(states))
    ).minimize()
    legal = truth.live[truth.delta]
    steps = (1 - STOP) * legal / legal.sum(axis=1, keepdims=True).clip(1)
    probs = np.column_stack([steps, 1 - steps.sum(axis=1)])
    walk = PDFA(truth.symbols, truth.delta, probs, np.column_stack([legal, truth.accepting]))
    facts: dict[str, float] = {"true_states": truth.num_states, "symbols": len(truth.symbols)}
    return Case(*wobbling(walk, WOBBLE), truth, facts=facts)


class ModelUnderLearning(aalpy.SUL):
    """The model as a Moore machine, whose output is the set of tokens that it allows next."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.model = case.apply_fn
        self.ids = {symbol: token for token, symbol in enumerate(self.model.symbols)}
        self.allowed = jax.jit(lambda rows: jax.nn.softmax(self.model(case.params, rows)) > CUT)
        self.deadline = time.process_time() + KV_SECONDS
        self.word: Word = ()

    def outputs(self, words: list[Word]) -> list[list[bytes]]:
        """The output after each prefix of each word, from one call of the model."""
        if time.process_time() > self.deadline:
            raise TimeoutError
        width = max(16, 2 ** max(map(len, words)).bit_length())  # Few shapes to compile.
        rows = np.full((len(words), width), self.model.bos_id, np.int32)
        for row, word in zip(rows, words, strict=True):
            row[1 : len(word) + 1] = [self.ids[symbol] for symbol in word]
        found = []
        for word, allowed in zip(words, np.asarray(self.allowed(rows)), strict=True):
            taken = [allowed[at, self.ids[symbol]] for at, symbol in enumerate(word)]
            alive = [*taken, False].index(False) + 1
            found.append(
                [row.tobytes() for row in allowed[:alive]] + [DEAD] * (len(word) + 1 - alive)
            )
        return found

    def query(self, word: Word) -> list[bytes]:
        (outputs,) = self.outputs([tuple(word)])
        return outputs[1:] or outputs

    def pre(self) -> None:
        self.word = ()

    def post(self) -> None:
        """The model has no state to clean up."""

    def step(self, letter: str | None) -> bytes:
        self.word += () if letter is None else (letter,)
        return self.query(self.word)[-1]


class RandomWalkOracle(aalpy.Oracle):
    """Walks from each state in turn, in batches. AALpy's own would mostly take forbidden steps."""

    def __init__(self, alphabet: list[str], model: ModelUnderLearning) -> None:
        super().__init__(alphabet, model)
        self.model, self.rng = model, random.Random(0)

    def find_cex(self, hypothesis: Any) -> Word | None:
        steps = {
            state: [s for s in self.alphabet if state.output[self.model.ids[s]]]
            for state in hypothesis.states
            if state.output != DEAD
        }
        starts = itertools.cycle(steps)
        for _ in range(WALKS // WALKS_PER_CALL):
            words = [self._walk(next(starts), steps) for _ in range(WALKS_PER_CALL)]
            for word, outputs in zip(words, self.model.outputs(words), strict=True):
                state = hypothesis.initial_state
                for length, symbol in enumerate(word, 1):
                    state = state.transitions[symbol]
                    if state.output != outputs[length]:
                        return word[:length]
        return None

    def _walk(self, state: Any, steps: dict[Any, list[str]]) -> Word:
        word = list(state.prefix)
        for _ in range(WALK_LENGTH):
            if steps.get(state):
                word.append(self.rng.choice(steps[state]))
                state = state.transitions[word[-1]]
        return tuple(word)


def run_kv(case: Case) -> Record:
    """Kearns and Vazirani's learner, with AALpy's cache and default counterexample processing."""
    assert case.truth
    began, symbols, model = time.process_time(), list(case.truth.symbols), ModelUnderLearning(case)
    try:
        moore = aalpy.run_KV(
            symbols, model, RandomWalkOracle(symbols, model), "moore", print_level=0
        )
    except TimeoutError:
        return {"outcome": "timed out", "seconds": time.process_time() - began}
    seconds = time.process_time() - began
    states = list(dict.fromkeys([moore.initial_state, *moore.states]))
    delta = [[states.index(state.transitions[symbol]) for symbol in symbols] for state in states]
    stops = [state.output != DEAD and state.output[model.model.eos_id] for state in states]
    dfa = DFA(tuple(symbols), np.array(delta), np.array(stops, bool))
    outcome = "exact" if dfa.difference(case.truth) is None else "differs"
    return {"outcome": outcome, "states": dfa.num_states, "seconds": seconds}
