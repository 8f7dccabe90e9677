"""Regexes in Python's syntax, to and from DFAs."""

from lamfa_jax.automata.regex_compiler import compile_regex
from lamfa_jax.automata.regex_parser import RegexError
from lamfa_jax.automata.spelling import spell

__all__ = ["RegexError", "compile_regex", "spell"]
