"""The time left: a guess at each task's cost, scaled by the pace of the tasks that are done.

The guesses are seconds on one core. They give the proportions, which no early task can: the
paper's SGD comes last, and takes up to 200 times as long as a cell before it.
"""

import collections
from collections.abc import Hashable, Iterable

from experiments.paper.plan import CURVES, NETWORK, Task
from experiments.paper.records import SGD
from lamfa_jax.data import languages

_SCORING = {NETWORK: 2.0, CURVES: 3.0}
_EXTRACTION = 0.8
_COMPILING = 4.0
# By preset: training by our recipe, and one step of SGD. Any other model counts as gpt_tiny.
_TRAINING = {"lstm": (7.0, 0.0004), "gpt_tiny": (17.0, 0.0012), "gpt_nano": (16.0, 0.012)}
_HARDNESS = {"alter": 0.6, "mdY": 1.4, "end0": 0.6, "parity0": 0.6, "div3": 1.8}
_SGD_STEPS_PER_STRING = 0.6 * 500 / 64  # The share that trains, times epochs, over the batch.
_INERTIA = 60.0  # A pace is half trusted after this much work, since early tasks compile.


class Estimate:
    def __init__(self) -> None:
        self._spent: dict[Hashable, float] = collections.defaultdict(float)
        self._guessed: dict[Hashable, float] = collections.defaultdict(float)
        # By recipe and seed: whether the last network had a checkpoint, as the next then will.
        self._reused: dict[tuple[str, int], bool] = {}

    def add(self, task: Task, seconds: float, *, reused: bool = False) -> None:
        """`reused` is whether a checkpoint spared the task its training."""
        if task.part == NETWORK:
            self._reused[task.cell.recipe, task.cell.seed] = reused
        for kind in self._kinds(task):
            self._spent[kind] += seconds
            self._guessed[kind] += self._guess(task)

    def left(self, tasks: Iterable[Task]) -> float:
        """In seconds."""
        return sum(self._guess(task) * self._pace(task) for task in tasks)

    def _guess(self, task: Task) -> float:
        trains = task.part == NETWORK and not self._reused.get((task.cell.recipe, task.cell.seed))
        return _SCORING.get(task.part, _EXTRACTION) + (_training(task) if trains else 0)

    def _pace(self, task: Task) -> float:
        """That of the tasks like this one, which starts from that of all tasks."""
        pace = 1.0
        for kind in self._kinds(task):
            pace = (self._spent[kind] + _INERTIA * pace) / (self._guessed[kind] + _INERTIA)
        return pace

    @staticmethod
    def _kinds(task: Task) -> tuple[Hashable, ...]:
        return None, (task.part == NETWORK, task.cell.model, task.cell.recipe)


def _training(task: Task) -> float:
    whole, step = _TRAINING.get(task.cell.model, _TRAINING["gpt_tiny"])
    if task.training.steps is not None:
        return _COMPILING + step * task.training.steps
    if task.cell.recipe == SGD:
        usual = languages.LANGUAGES.get(task.data.dataset or "", languages.Language(""))
        strings = task.data.num_strings or usual.num_strings
        return _COMPILING + step * strings * _SGD_STEPS_PER_STRING
    return whole * _HARDNESS.get(task.cell.language, 1)
