"""The prior for columns, for a network whose own rule is unreadable or rejects much of it."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pattern import Pattern, widths
from lamfa_jax.learners.auto.selection import fitted
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.formats import FAMILIAR_SYMBOLS, noisy_format
from lamfa_jax.learners.hypothesis import make_pdfa
from lamfa_jax.results.result import Result

READABLE = 150  # Characters of a regex.
_POOR, _LEAST = 0.9, 0.5  # Shares of the samples: that the rule accepts, and that the format must.
_DOUBT = "no small rule fits the model, so this is the format of its strings, in familiar classes"


def in_familiar_classes(run: Extraction, answer: Answer, result: Result) -> Answer | None:
    """A format of bounded length, if the samples have one. An unbounded one could hide any rule."""
    symbols, tree, options = result.dfa.symbols, run.sample.tree, run.options
    unreadable = result.regex is None or len(result.regex) > READABLE
    fails = unreadable or result.fit.coverage < _POOR
    is_text = len(symbols) >= FAMILIAR_SYMBOLS and all(len(symbol) == 1 for symbol in symbols)
    if not (fails and is_text and result.verdict == "approximate" and tree.ends.any()):
        return None
    if (options.select, options.min_prob, result.stop_reason) != ("simple", None, "converged"):
        return None
    counts = {
        "".join(symbols[x] for x in tree.word(node)): tree.ends[node] * result.settings.num_samples
        for node in np.flatnonzero(tree.ends).tolist()
    }
    found = noisy_format(counts, run.limits.expired)
    if found.coverage < max(_LEAST, result.fit.coverage * (not unreadable)):
        return None
    pattern = found.pattern
    if len(pattern) > READABLE or widths(Pattern(pattern).options)[1] > run.teacher.max_len:
        return None
    dfa = DFA.from_regex(pattern, symbols)
    if not 0 < len(dfa.delta) <= options.max_states:
        return None
    rule = make_pdfa(run.teacher, dfa.delta, dfa.allowed, np.ones(dfa.allowed.shape))
    others = [answer.pdfa, *answer.frontier]
    return Answer(fitted(run, rule, tree, tree.visits), others, _DOUBT, pattern=pattern)
