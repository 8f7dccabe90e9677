"""The local search, from tables that are one move away from the model's own."""

import numpy as np
import pytest

from lamfa_jax import DFA
from lamfa_jax.learners.auto.search import Divergence
from tests.playing import names, table_model, walk_tables
from tests.teachers.teaching import draw, teacher_of

TRUE = [[1, 0], [2, 0], [0, 0]]  # Counts the a since the last b; the third state forbids a.


@pytest.mark.parametrize(
    "start",
    [[[1, 0], [2, 1], [0, 0]], [[1, 3], [2, 0], [0, 0], [1, 0]], [[1, 0], [1, 0]]],
    ids=["a wrong edge", "a state twice", "two states in one"],
)
def test_one_fault_is_mended(start):
    truth = DFA.from_regex("(a{0,2}b)*a{0,2}")
    teacher = teacher_of(table_model(*walk_tables(truth, floor=0)), symbols=names(truth))
    tree = draw(teacher, 1_000).tree
    search = Divergence(tree, tree.probs * tree.visits[:, None], lambda: False)
    table = search.improve(np.array(start), price=0.01, most=10)
    assert search.fit(np.array(start)).cost(0.01) > table.cost(0.01)
    assert (table.size, table.loss) == (3, pytest.approx(0, abs=1e-5))
    np.testing.assert_array_equal(table.states, tree.states(np.array(TRUE)))
