"""Regexes in Python's syntax, to and from DFAs."""

from lamfa_jax.automata.regex_compiler import compile_regex
from lamfa_jax.automata.regex_parser import RegexError
from lamfa_jax.automata.regex_synthesis import MAX_LENGTH, RegexResult, to_regex
from lamfa_jax.automata.spelling import spell

__all__ = ["MAX_LENGTH", "RegexError", "RegexResult", "compile_regex", "spell", "to_regex"]
