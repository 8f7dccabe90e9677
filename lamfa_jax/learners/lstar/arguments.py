"""Checks the arguments of `extract_lstar`, and puts them in the forms that it works on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.checks import check_choice, check_count, check_time_limit
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.faults import Language
from lamfa_jax.results.result import LStarSettings
from lamfa_jax.teachers.acceptor import Acceptor, Classifier

METHODS = ("auto", "paper", "random")
MAX_STATES = 20_000
MAX_EFFORT = 100
MAX_EXAMPLE_LENGTH = 10_000


def settings(
    network: Any, method: str, seed: int, time_limit: float | None, max_states: int, effort: int
) -> LStarSettings:
    if not isinstance(network, Acceptor | Classifier):
        raise ValueError(
            f"extract_lstar takes an Acceptor or a Classifier, not a {type(network).__name__}; "
            "wrap a PyTorch network with from_torch_rnn, or a function with Classifier"
        )
    check_choice("method", method, METHODS)
    if method == "paper" and isinstance(network, Classifier):
        raise ValueError('method "paper" splits recurrent states, and a Classifier has none')
    check_count("seed", seed, 0)
    check_count("max_states", max_states, 1, MAX_STATES)
    check_count("effort", effort, 1, MAX_EFFORT)
    check_time_limit(time_limit)
    return LStarSettings(
        method=method,
        seed=int(seed),
        time_limit=None if time_limit is None or time_limit == math.inf else float(time_limit),
        max_states=int(max_states),
        effort=int(effort),
    )


def example_codes(examples: Any, symbols: Sequence[str]) -> list[Code]:
    """The distinct examples, shortest first."""
    if isinstance(examples, str) or not isinstance(examples, Iterable):
        raise ValueError(f"examples must be a list of words, such as [{examples!r:.40}]")
    letter: Mapping[str, Code] = dict(zip(symbols, codes.letters(len(symbols)), strict=True))
    found = []
    for word in examples:
        try:
            found.append("".join(map(letter.__getitem__, word)))
        except (KeyError, TypeError) as error:
            cause = f"has the unknown symbol {error}" if type(error) is KeyError else "is no word"
            raise ValueError(
                f"the example {word!r:.60} {cause}; an example is a sequence of symbols, "
                "without a label"
            ) from None
        if len(found[-1]) > MAX_EXAMPLE_LENGTH:
            raise ValueError(f"an example has more than {MAX_EXAMPLE_LENGTH:,} symbols")
    return codes.shortest_first(found)


def regex_language(pattern: str, symbols: Sequence[str]) -> DFA:
    dfa = DFA.from_regex(pattern, symbols)
    if not dfa.accepting.any():
        raise ValueError(
            f"the intended regex {pattern!r:.60} matches no word over the symbols "
            f"{tuple(symbols)!r:.60}"
        )
    return dfa


def language(intended: Any, symbols: Sequence[str]) -> Language | None:
    """A function as it is, and otherwise the minimal DFA over just the network's symbols."""
    if isinstance(intended, str):
        return regex_language(intended, symbols)
    if isinstance(intended, DFA):
        if not set(intended.symbols) & set(symbols):
            raise ValueError(
                f"the intended DFA has none of the network's symbols: {intended.symbols!r:.60}"
            )
        return intended.over(symbols).minimize()
    if intended is None or callable(intended):
        return intended
    raise ValueError(
        f"intended must be a DFA, a regex or a function of a word, not a {type(intended).__name__}"
    )
