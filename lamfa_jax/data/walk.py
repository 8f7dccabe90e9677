"""The paper's random walk on a DFA, conditioned on stopping in time."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import distance_to
from lamfa_jax.automata.table import Word


def walk(
    rng: np.random.Generator, dfa: DFA, num_strings: int, max_len: int, keep_empty: bool
) -> list[Word]:
    """Draws words by choosing uniformly among a state's live edges and, if it accepts, stopping.

    The words are distributed as if overlong walks (and empty ones, unless
    `keep_empty`) were thrown away. None is: each step is weighted by its chance of
    ending within `max_len`, so a language whose walk rarely ends costs no more.
    """
    check_has_words(dfa, max_len)
    options = dfa.allowed
    log_uniform = np.where(options, -np.log(options.sum(axis=1, keepdims=True).clip(1)), -np.inf)

    def log_weights(log_ends: np.ndarray) -> np.ndarray:
        return log_uniform + np.pad(log_ends[dfa.delta], ((0, 0), (0, 1)))

    # Entry n: each state's log-probability of stopping after fewer than n more symbols.
    log_ends = [np.full(len(dfa.delta), -np.inf)]
    for _ in range(max_len):
        log_ends.append(np.logaddexp.reduce(log_weights(log_ends[-1]), axis=1))

    words: list[list[str]] = [[] for _ in range(num_strings)]
    running, states = np.arange(num_strings), np.zeros(num_strings, np.int64)
    for length in range(max_len):
        weights = log_weights(log_ends[max_len - length])
        if length == 0 and not keep_empty:
            weights[:, -1] = -np.inf
        drawn = draw_columns(rng, weights, states)
        going = drawn < len(dfa.symbols)
        running, states = running[going], dfa.delta[states[going], drawn[going]]
        for index, column in zip(running.tolist(), drawn[going].tolist(), strict=True):
            words[index].append(dfa.symbols[column])
        if not len(running):
            break
    return [tuple(word) for word in words]


def draw_columns(
    rng: np.random.Generator, log_weights: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """One column of `log_weights` ([Q, V + 1]) for each of `states`."""
    present, rows = np.unique(states, return_inverse=True)
    log_weights = log_weights[present]
    cumulative = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)).cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    return (cumulative[rows] <= rng.random(len(rows))[:, None]).sum(axis=1)


def check_has_words(dfa: DFA, max_len: int) -> None:
    """Raises ValueError unless the language has a non-empty word within `max_len`."""
    if not dfa.live[0]:
        raise ValueError("the language is empty, so there are no strings to train on")
    shortest = 1 + distance_to(dfa.accepting, dfa.delta)[dfa.delta[0]].min(initial=np.inf)
    if np.isinf(shortest):
        raise ValueError("the language holds only the empty string, so there is nothing to learn")
    if shortest > max_len:
        raise ValueError(
            f"the language's shortest non-empty string has {shortest:.0f} symbols, "
            f"but max_len is {max_len}; raise max_len"
        )
