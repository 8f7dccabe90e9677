import math

import pytest

from experiments import files


@pytest.mark.parametrize("learn", [files.ours, files.alergia])
def test_both_learners_score_words_by_their_share(learn):
    log_prob = learn([("a", "b")] * 300 + [("b",)] * 100)
    assert math.exp(log_prob(("a", "b"))) == pytest.approx(0.75, abs=0.01)
    assert -50 < log_prob(("b", "a")) < -5
