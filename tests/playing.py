"""Models for tests that share no code with ours: a known automaton, in plain NumPy."""

import numpy as np

EOS, BOS = 0, 1


def table_model(delta, probs):
    """An `apply_fn` that walks `delta` [Q, V] by token id and returns log `probs` [Q, V]."""
    delta = np.asarray(delta)
    with np.errstate(divide="ignore"):
        logits = np.log(np.asarray(probs, np.float32))

    def apply_fn(params, tokens):
        tokens = np.asarray(tokens)  # Fails on a tracer, so the model is never jitted.
        states = np.zeros(tokens.shape, int)
        for t in range(1, tokens.shape[1]):
            states[:, t] = delta[states[:, t - 1], tokens[:, t]]
        return logits[states]

    return apply_fn


def walk_tables(dfa, floor=1e-5, smoothing=0.0):
    """Tables of a uniform walk on `dfa`, with the end token first and the start token second."""
    legal = np.column_stack([dfa.accepting, np.zeros_like(dfa.accepting), dfa.live[dfa.delta]])
    legal[~dfa.live] = True
    probs = np.maximum(legal / legal.sum(axis=1, keepdims=True), floor)
    probs = (1 - smoothing) * probs + smoothing / probs.shape[1]
    stay = np.arange(len(dfa.delta))
    return np.column_stack([stay, stay, dfa.delta]), probs / probs.sum(axis=1, keepdims=True)


def names(dfa):
    return [None, None, *dfa.symbols]


def step_probs(apply_fn, symbols, word, params=None):
    """The model's probability of each step of a word, stopping included."""
    ids = [symbols.index(symbol) for symbol in word]
    output = apply_fn(params, np.array([[BOS, *ids]], np.int32))
    weights = np.exp(np.asarray(output[0] if isinstance(output, tuple) else output, float)[0])
    return (weights / weights.sum(axis=1, keepdims=True))[np.arange(len(ids) + 1), [*ids, EOS]]
