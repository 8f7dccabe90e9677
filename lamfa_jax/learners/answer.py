"""What a method hands back, before it is checked."""

import dataclasses

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners.candidates import Candidates

STATE_PRICE = 0.03  # Nats per string that a state must save to belong in a simple automaton.


@dataclasses.dataclass(frozen=True)
class Answer:
    pdfa: PDFA
    frontier: list[tuple[float, PDFA]]  # With their KL, by size.
    candidates: Candidates
    doubt: str | None = None  # Why the method itself holds the answer to be an approximation.
    notes: tuple[str, ...] = ()
    exact: bool = False  # The model was clear-cut, and the method followed it to its rarest state.
