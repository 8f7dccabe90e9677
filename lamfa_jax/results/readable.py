"""A rule over events as a person reads it: `open (read | write sync)* close`."""

import re

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import MAX_LENGTH, to_regex

# Each event stands as an ideograph. Every other one is skipped, so that no class has a range.
_FIRST, _IDEOGRAPH = 0x4E00, "[\u4e00-\u9fff]"


def readable(dfa: DFA) -> str | None:
    """None if every symbol is a character, or there is no short regex. Odd names are quoted."""
    used = np.flatnonzero(dfa.live[dfa.delta[dfa.live]].any(axis=0)).tolist()
    if all(len(symbol) == 1 for symbol in dfa.symbols) or not 0 < len(used) <= MAX_LENGTH:
        return None
    names = {chr(_FIRST + 2 * n): _quoted(dfa.symbols[column]) for n, column in enumerate(used)}
    text = to_regex(DFA(tuple(names), dfa.delta[:, used], dfa.accepting)).pattern
    if text is None:
        return None
    text = re.sub(r"\[(.*?)]", lambda found: f"({'|'.join(found[1])})", text)
    text = re.sub(r"(?<![^(|])\(([^()]*)\)(?![^)|])", lambda found: found[1] or "()", text)
    text = re.sub(rf"(?<=[^(|])(?={_IDEOGRAPH}|\()", " ", text)
    return text.replace("|", " | ").translate(str.maketrans(names))


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w./:@#=-]+", name) else repr(name)
