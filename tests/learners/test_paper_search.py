"""The paper's search for k, and the size of its answer."""

import re

import numpy as np
import pytest

from lamfa_jax import DFA, PaperOptions, extract_dfa
from tests.playing import names, table_model, walk_tables


def with_features(dfa, features):
    """Arguments for a model that walks `dfa`, with `features(tokens)` as its hidden states."""
    logits = table_model(*walk_tables(dfa, floor=0))

    def apply_fn(params, tokens):
        return logits(params, tokens), features(np.asarray(tokens)).astype(np.float32)

    return {"params": None, "apply_fn": apply_fn, "symbols": names(dfa), "num_samples": 300}


def position(tokens):
    """One-hot, so that below 13 clusters some positions must share one."""
    return np.broadcast_to(np.eye(tokens.shape[1], 13), (*tokens.shape, 13))


def test_the_search_crosses_a_plateau_and_ends_where_nothing_is_left_to_gain():
    truth, stages = DFA.from_regex("abcabdacbadb"), []
    model = with_features(truth, position) | {"method": "kmeans", "max_len": 12}
    model["is_valid"] = re.compile("abcabdacbadb").fullmatch
    for k in (1, 2):
        early = extract_dfa(**model, paper=PaperOptions(k=k))
        assert np.exp(early.pdfa.log_prob("abcabdacbadb")) < 0.001
    paper = PaperOptions(k_step=1)
    result = extract_dfa(**model, paper=paper, progress=lambda stage, *_: stages.append(stage))
    assert result.dfa.difference(truth) is None
    assert stages.count("choosing k") <= 12


@pytest.mark.parametrize(("k_gain", "k"), [(0.1, 13), (100, 1)])
def test_a_larger_k_must_gain_more_than_tau(k_gain, k):
    model = with_features(DFA.from_regex("a{12}"), position)
    paper = PaperOptions(k_step=1, k_gain=k_gain)
    result = extract_dfa(**model, method="kmeans", max_len=12, paper=paper)
    assert f"method kmeans kept {k} of {k} clusters" in result.notes


def test_the_subset_automaton_may_be_larger_than_any_clustering():
    def countdown(tokens):
        """Only some a's start it, so a subset must recall which of the last 9 symbols were a's."""
        left = np.zeros(tokens.shape, int)
        for t in range(1, tokens.shape[1]):
            starts = (tokens[:, t] == 2) * (t % 2)
            left[:, t] = np.where(left[:, t - 1], left[:, t - 1] - 1, 9 * starts)
        return np.eye(13)[left]

    model = with_features(DFA.from_regex("[ab]{12}"), countdown)
    paper = PaperOptions(k=10, temperature=1)
    result = extract_dfa(**model, method="kmeans", max_len=12, paper=paper)
    assert (result.pdfa.num_states, result.stop_reason) == (2**9, "converged")
