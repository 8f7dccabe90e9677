"""The loop of L*: a hypothesis, a counterexample, a larger table."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.extraction.lstar.equivalence import Oracle
from lamfa_jax.extraction.lstar.table import Table
from lamfa_jax.results.result import Refutation
from lamfa_jax.teachers.membership import Membership

_MAX_DOUBTFUL = 10
_PATIENCE = 4  # Rounds on one counterexample, after which each round adds twice the suffixes.


@dataclasses.dataclass
class History:
    """All that has been learned so far. Counterexample i refutes hypothesis i."""

    hypotheses: list[DFA] = dataclasses.field(default_factory=list)
    counterexamples: list[Code] = dataclasses.field(default_factory=list)
    refutations: list[Refutation] = dataclasses.field(default_factory=list)


def learn(
    teacher: Membership,
    oracle: Oracle,
    table: Table,
    history: History,
    *,
    all_prefixes: bool,
    after_round: Callable[[], None],
) -> None:
    """Returns when the oracle finds nothing. If a limit is raised, `history` stays whole."""
    dfa, repeats = table.hypothesis(), 0
    history.hypotheses.append(dfa)
    while found := oracle.counterexample(dfa):
        word, check = found
        label = not codes.accepted(dfa, codes.to_rows([word]))[0]
        if word not in history.counterexamples and teacher.fresh_labels([word])[0] != label:
            teacher.audit(recent=True)  # If this passes, only rounding differs; the cache stands.
        repeats = repeats + 1 if [word] == history.counterexamples[-1:] else 0
        history.counterexamples.append(word)
        seconds = teacher.clock.seconds
        history.refutations.append(Refutation(accepted=label, found_by=check, seconds=seconds))
        after_round()
        extra = None if all_prefixes else (1 << max(repeats - _PATIENCE, 0)) - 1
        if (better := _refined(table, dfa, word, extra)) is not None:
            dfa = better
            history.hypotheses.append(dfa)
            continue
        del history.counterexamples[-1], history.refutations[-1]
        oracle.doubtful.add(word)
        if len(oracle.doubtful) > _MAX_DOUBTFUL:
            raise ValueError(
                f"the network changed its answer about {len(oracle.doubtful)} words, such as "
                f"{codes.decode(word, teacher.symbols)!r:.80} or a word like it; "
                "a label must not depend on earlier calls, or on the rest of its batch"
            )


def _refined(table: Table, dfa: DFA, word: Code, extra: int | None) -> DFA | None:
    """The next hypothesis, or None if the network's answers about `word` contradict each other.

    That can happen only once the cache has been emptied, and a label is computed anew.
    """
    while True:
        before = table.num_rows
        if extra is None:
            table.add_prefixes(word)
        else:
            table.add_suffix(word, min(extra, len(word)))
        better = table.hypothesis()
        if table.num_rows == before:
            return None
        # With one suffix at a time, a state may be split and the language stay the same.
        if not all(
            map(np.array_equal, (dfa.delta, dfa.accepting), (better.delta, better.accepting))
        ):
            return better
