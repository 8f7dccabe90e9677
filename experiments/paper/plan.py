"""The tasks that the flags ask for: one for each part of each cell."""

import dataclasses
import hashlib
import inspect
import itertools
import json
import pickle
import re
from collections.abc import Iterable, Sequence
from typing import Any

import lamfa_jax
from experiments.paper.grid import DEPENDENCIES, LANGUAGES, MODELS, Language, Trainer
from experiments.paper.records import CURVES, NETWORK, OURS, SGD, Cell, Record
from experiments.program import listed
from lamfa_jax import PaperOptions
from lamfa_jax.data.dataset import DataConfig
from lamfa_jax.learners import ablation
from lamfa_jax.learners.options import Options
from lamfa_jax.models.config import PRESETS, ModelConfig, TrainConfig


@dataclasses.dataclass(frozen=True)
class Method:
    """One way to call `extract_dfa`. The paper's methods select by the true regex."""

    method: str
    select: str = "simple"
    paper: PaperOptions | None = None
    without: tuple[str, ...] = ()  # Parts of `auto`.


METHODS = {
    "kmeans": Method("kmeans", paper=PaperOptions()),
    "lamfa": Method("lamfa", paper=PaperOptions()),
    "auto": Method("auto"),
    "faithful": Method("auto", "faithful"),
}
_UNSHARPENED = PaperOptions(temperature=1, output_threshold=0)
# Each is named for an entry of METHODS and for what it leaves out.
ABLATIONS = {
    "lamfa-temperature": Method("lamfa", paper=PaperOptions(temperature=1)),
    "lamfa-sharpening": Method("lamfa", paper=_UNSHARPENED),
    "kmeans-sharpening": Method("kmeans", paper=_UNSHARPENED),
    **{
        f"{base}-{part}": dataclasses.replace(METHODS[base], without=(part,))
        for base in ("auto", "faithful")
        for part in ablation.PARTS
    },
}
SGD_PARTS = (NETWORK, "lamfa", "auto")


@dataclasses.dataclass(frozen=True)
class Task:
    """All that a worker needs to measure one part of one cell."""

    cell: Cell
    part: str
    language: Language
    model: ModelConfig | Trainer
    training: TrainConfig

    @property
    def data(self) -> DataConfig:
        return dataclasses.replace(self.language.data, keep_empty=False, seed=self.cell.seed)

    @property
    def method(self) -> Method:
        return (METHODS | ABLATIONS)[self.part]

    @property
    def settings(self) -> dict[str, Any]:
        """A record is reused only if it has just these."""
        from lamfa_jax.models.recipe import RECIPE_VERSION  # That module imports JAX.

        if isinstance(self.model, ModelConfig):
            model: Any = dataclasses.asdict(self.model.preset)
        elif inspect.isfunction(self.model):
            model = f"{self.model.__module__}.{self.model.__qualname__}"
        else:  # A partial or an object, whose arguments count too.
            model = hashlib.sha256(pickle.dumps(self.model)).hexdigest()
        training = {
            "data": dataclasses.asdict(self.data),
            "model": model,
            "recipe": dataclasses.asdict(self.training),
            "recipe_version": RECIPE_VERSION,
        }
        part: dict[str, Any] = {
            "release": lamfa_jax.__version__,
            "dependency": self.language.dependency,
            "members": self.language.members is not None,
        }
        if self.part != NETWORK:
            method = METHODS["lamfa"] if self.part == CURVES else self.method
            options = Options(method=method.method, select=method.select, seed=self.cell.seed)
            part |= dataclasses.asdict(options) | {"without": method.without}
            part["paper"] = method.paper and dataclasses.asdict(method.paper)
        return json.loads(json.dumps({"training": training, "part": part}))

    def record(self, **measured: Any) -> Record:
        return Record(
            cell=self.cell,
            part=self.part,
            dependency=self.language.dependency,
            settings=self.settings,
            steps=self.training.steps,
            **measured,
        )


def make_tasks(
    languages: str | None = None,
    models: str | None = None,
    seeds: str = "0",
    sgd: str | None = None,
    ablations: str | None = None,
    steps: int | None = None,
    shard: str | None = None,
) -> list[Task]:
    """Seed by seed, then the SGD runs. Raises ValueError for a bad flag or entry."""
    for table, entries in (("LANGUAGES", LANGUAGES), ("MODELS", MODELS)):
        for name, entry in entries.items():
            if fault := _fault(table, name, entry):
                raise ValueError(f"{table}[{name!r}] in experiments/paper/grid.py {fault}")
    if not all(re.fullmatch("[0-9]{1,9}", item) for item in listed(seeds)):
        raise ValueError(f"--seeds takes whole numbers from 0, as in 0,1,2, not {seeds!r}")
    known: dict[str, Any] = MODELS | {n: ModelConfig(n) for n in PRESETS if n not in MODELS}
    rows = _names("languages", languages, LANGUAGES) or list(LANGUAGES)
    chosen = _names("models", models, known) or list(MODELS)
    ablated, first = _names("ablations", ablations, chosen), int(listed(seeds)[0])
    parts: dict[Cell, Sequence[str]] = {}
    for seed, language, model in itertools.product(map(int, listed(seeds)), rows, chosen):
        extras = [CURVES, *(ABLATIONS if model in ablated else ())] if seed == first else []
        parts[Cell(language, model, OURS, seed)] = [NETWORK, *METHODS, *extras]
    parts |= {Cell(x, m, SGD, first): SGD_PARTS for x in rows for m in _names("sgd", sgd, chosen)}
    tasks = []
    for cell in _share(list(parts), shard):
        training = TrainConfig(recipe=cell.recipe, steps=steps, seed=cell.seed)
        inputs = LANGUAGES[cell.language], known[cell.model], training
        tasks += [Task(cell, part, *inputs) for part in parts[cell]]
    return tasks


def _fault(table: str, name: str, entry: object) -> str | None:
    if not (isinstance(name, str) and name and name.isprintable() and listed(name) == [name]):
        return "needs a printable name, with no comma and no space at either end"
    if table == "MODELS":
        if not (isinstance(entry, ModelConfig) or callable(entry)):
            return "must be a ModelConfig, or a function that trains"
    elif not (isinstance(entry, Language) and isinstance(entry.data, DataConfig)):
        return "must be a Language that holds a DataConfig"
    elif entry.dependency not in DEPENDENCIES:
        return f"needs the dependency {' or '.join(DEPENDENCIES)}, not {entry.dependency!r}"
    try:
        pickle.dumps(entry)
    except (pickle.PicklingError, AttributeError, TypeError):
        return "cannot be sent to another process; use a top-level def, and no lambda"
    return None


def _names(flag: str, text: str | None, choices: Iterable[str]) -> list[str]:
    names = [] if text is None else listed(text)
    if set(names) - set(choices):
        raise ValueError(f"--{flag} takes some of {', '.join(choices)}, not {text!r}")
    return names


def _share(cells: list[Cell], shard: str | None) -> list[Cell]:
    """Cells are dealt out model by model, so that each host gets as many of the dear ones."""
    if shard is None:
        return cells
    found = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", shard)
    index, count = map(int, found.groups()) if found else (0, 0)
    if not 1 <= index <= count:
        raise ValueError(f"--shard takes I/N with I from 1 to N, as in 2/4, not {shard!r}")
    if count > len(cells):
        raise ValueError(f"--shard={shard} makes more shares than the {len(cells)} cells")
    dealt = sorted(cells, key=lambda cell: (cell.recipe, cell.model, cell.seed, cell.language))
    return [cell for cell in cells if dealt.index(cell) % count == index - 1]
