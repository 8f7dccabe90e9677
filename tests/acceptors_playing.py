"""Known languages that play a classifier, so that tests of L* need no training."""

import numpy as np

from lamfa_jax import Acceptor, Classifier


def exact(dfa):
    """Its state is the automaton's, so it has few."""
    return Acceptor(
        dfa.symbols, [0], lambda h, a: dfa.delta[h[:, 0], a, None], lambda h: dfa.accepting[h[:, 0]]
    )


def drifting(dfa):
    """One-hot plus a trace of the past, so that, as in a real network, vectors seldom repeat."""
    one_hot = np.eye(len(dfa.delta))

    def step(h, a):
        trace = 0.1 * np.sin(7 * np.roll(h, 1, axis=1) + a[:, None] + 1)
        return one_hot[dfa.delta[h.argmax(axis=1), a]] + trace

    return Acceptor(dfa.symbols, one_hot[0], step, lambda h: dfa.accepting[h.argmax(axis=1)])


def whole_words(symbols, accepts):
    """`accepts` gets the word as one string."""
    return Classifier(symbols, lambda words: [bool(accepts("".join(word))) for word in words])


def brackets(symbols="()x"):
    """Counts depth without limit, and for ever rejects once the depth has been negative."""
    change = np.array([(x == "(") - (x == ")") for x in symbols])
    return Acceptor(
        symbols, [0], lambda h, a: np.where(h < 0, h, h + change[a, None]), lambda h: h[:, 0] == 0
    )


def label(acceptor, word):
    """One word, one symbol at a time, with no cache."""
    state = acceptor.initial_state[None]
    for symbol in word:
        state = acceptor.step(state, np.array([acceptor.symbols.index(symbol)]))
    return bool(acceptor.accepts(state)[0])
