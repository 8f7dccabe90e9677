"""The oracle's memory of the model's answers, against the model itself."""

import numpy as np
import pytest

from lamfa_jax import LanguageModel, extract_dfa
from lamfa_jax.learners import answers, oracle
from lamfa_jax.teachers.deadline import never
from tests.playing import names, table_model, walk_tables
from tests.teachers.teaching import PARITY, draw, recurrent_model, teacher_of

PARAMS, MODEL, _ = recurrent_model(jittable=False)


def by_row(batches, lengths):
    pairs = (pair for batch in batches for pair in zip(*batch, strict=True))
    return {row: probs[: lengths[row] + 1] for row, probs in pairs}


@pytest.mark.parametrize("cells", [50, 600, answers.MAX_CELLS])
def test_answers_are_the_model_s_however_often_they_are_forgotten(monkeypatch, cells):
    monkeypatch.setattr(answers, "MAX_CELLS", cells)
    teacher, rng = teacher_of(MODEL, PARAMS, max_len=8), np.random.default_rng(0)
    kept = answers.Answers(teacher, draw(teacher, 40).tree)
    for count in (0, 1, 200, 30, 200):
        words, lengths = rng.integers(3, size=(count, 8)), rng.integers(9, size=count)
        found, wanted = (by_row(x.read(words, lengths, never), lengths) for x in (kept, teacher))
        assert sorted(found) == list(range(count))
        for row, probs in found.items():
            np.testing.assert_allclose(probs, wanted[row], atol=1e-5)


def test_only_new_words_that_no_other_extends_are_read_and_none_once_time_is_up():
    teacher = teacher_of(MODEL, PARAMS, max_len=8)
    tree = draw(teacher, 1).tree
    kept, before = answers.Answers(teacher, tree.subtree(tree.depth == 0)), teacher.tokens_read
    words, lengths = np.array([[0, 1, 2], [0, 1, 2], [0, 1, 0], [2, 2, 2]]), np.array([3, 3, 2, 3])
    for _ in range(2):
        assert len(by_row(kept.read(words[:3], lengths[:3], never), lengths)) == 3
        assert teacher.tokens_read - before == 4
    assert sorted(by_row(kept.read(words, lengths, lambda: True), lengths)) == [0, 1, 2]


def test_a_dear_model_gives_the_same_result_in_fewer_calls(monkeypatch):
    ids = {"symbols": names(PARITY), "bos_id": 1, "eos_id": 0}
    model = LanguageModel(table_model(*walk_tables(PARITY)), **ids, flops_per_token=1e6)
    kept = extract_dfa(None, model, max_len=8, batch_size=16)
    monkeypatch.setattr(oracle, "worth_keeping", lambda teacher: False)
    asked = extract_dfa(None, model, max_len=8, batch_size=16)
    assert kept.dfa.difference(PARITY) is None and kept.bounds == asked.bounds
    assert kept.model_calls < asked.model_calls / 2
