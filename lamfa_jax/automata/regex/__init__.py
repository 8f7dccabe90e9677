"""Regexes in Python's syntax, to and from DFAs."""

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pattern import RegexError
from lamfa_jax.automata.regex.synthesis import MAX_LENGTH, RegexResult, to_regex
from lamfa_jax.automata.spelling import spell

compile_regex = DFA.from_regex

__all__ = ["MAX_LENGTH", "RegexError", "RegexResult", "compile_regex", "spell", "to_regex"]
