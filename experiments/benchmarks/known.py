"""Tables in which a known automaton plays the network."""

import numpy as np

from experiments.benchmarks import targets
from experiments.benchmarks.runs import Bench, print_heading, print_row, print_totals
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.api import extract_dfa
from lamfa_jax.teachers.known import play

RANDOM_AUTOMATA = 60
PLANTINGS = 20


def divisibility(bench: Bench) -> None:
    _exactness(bench, "Divisibility", {f"by {n}": targets.divisible_by(n) for n in range(3, 14)})


def random_automata(bench: Bench) -> None:
    cases = {
        f"seed {seed}": targets.random_dfa(np.random.default_rng(seed), (10, 100), (2, 8))
        for seed in range(bench.seed, bench.seed + RANDOM_AUTOMATA)
    }
    _exactness(bench, "Random automata", cases)


def _exactness(bench: Bench, title: str, cases: dict[str, DFA]) -> None:
    print_heading(title, ["target", "symbols", "states", *bench.methods])
    rows = []
    for name, truth in cases.items():
        rows.append(bench.run(play(truth), truth))
        print_row([name, len(truth.symbols), truth.num_states, *rows[-1]])
    print_totals("all", 2, rows)


def uhl(bench: Bench) -> None:
    print_heading('UHL, with select="faithful"', ["target", "states", *bench.methods])
    for number in (1, 2, 3):
        target = targets.uhl(number)
        cells = []
        for method in bench.methods:
            result = extract_dfa(*play(target), method=method, select="faithful")
            fit = result.fit
            measures = f"KL {fit.kl:.4f}, WER {fit.wer:.4f}, NDCG {fit.ndcg:.4f}"
            cells.append(f"{result.pdfa.num_states} states, {measures}, {result.seconds:.1f} s")
        print_row([f"UHL {number}", target.num_states, *cells])


def planted_faults(bench: Bench) -> None:
    print_heading("Planted faults", ["seed", "symbols", "states", "prefix", *bench.methods])
    found = np.zeros(len(bench.methods), int)
    for seed in range(bench.seed, bench.seed + PLANTINGS):
        rng, planted = np.random.default_rng(seed), None
        while planted is None:
            sound = targets.random_dfa(rng, (5, 20), (2 + seed % 3,) * 2)
            planted = targets.plant_fault(rng, sound)
        faulty, prefix = planted
        cells = []
        for run in bench.run(play(faulty), faulty):
            # A disagreement shows the fault only if the fault is its cause.
            words = [disagreement.word for disagreement in run.result.disagreements]
            listed = any(faulty.accepts(word) != sound.accepts(word) for word in words)
            cells.append("in the automaton" if run.exact else "listed" if listed else "missed")
        found += [cell != "missed" for cell in cells]
        print_row([seed, len(sound.symbols), sound.num_states, "".join(prefix), *cells])
    print_row(["**found**", "", "", "", *(f"{count} of {PLANTINGS}" for count in found)])
