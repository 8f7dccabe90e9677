"""The flags, and the tasks that they ask for: one for each part of each cell."""

import dataclasses
import hashlib
import inspect
import json
import pickle
import re
from collections.abc import Iterable, Sequence
from typing import Any

import lamfa_jax
from experiments.paper.grid import DEPENDENCIES, LANGUAGES, MODELS, Language, Trainer
from experiments.paper.records import OURS, SGD, Cell, Record
from lamfa_jax.cli.flag_groups import Group
from lamfa_jax.data.dataset import DataConfig
from lamfa_jax.learners.ablation import STEPS
from lamfa_jax.learners.options import Options, PaperOptions
from lamfa_jax.models.config import PRESETS, ModelConfig, TrainConfig


@dataclasses.dataclass(frozen=True)
class Method:
    """One way to call `extract_dfa`. The paper's methods select by the true regex."""

    method: str
    select: str = "simple"
    paper: PaperOptions | None = None
    without: tuple[str, ...] = ()  # Steps of `auto`.
    left_out: str = ""  # In words, for an ablation.

    @property
    def base(self) -> str:
        """The entry of `METHODS` that an ablation is compared with."""
        return "lamfa" if self.paper else "auto" if self.select == "simple" else "faithful"


_UNSHARPENED = PaperOptions(temperature=1, output_threshold=0)
_FITTING = ("clusters", "behaviour", "polish", "merge", "split")  # Their worth shows in the fit.
METHODS = {
    "kmeans": Method("kmeans", paper=PaperOptions()),
    "lamfa": Method("lamfa", paper=PaperOptions()),
    "auto": Method("auto"),
    "faithful": Method("auto", "faithful"),
}
ABLATIONS = {
    "lamfa-temperature": Method(
        "lamfa", paper=PaperOptions(temperature=1), left_out="sharpening the next cluster (T = 1)"
    ),
    "lamfa-sharpening": Method(
        "lamfa", paper=_UNSHARPENED, left_out="all sharpening (T = 1, τ_o = 0)"
    ),
    "kmeans-sharpening": Method("kmeans", paper=_UNSHARPENED, left_out="sharpening and merging"),
    **{f"auto-{name}": Method("auto", without=(name,), left_out=x) for name, x in STEPS.items()},
    **{f"faithful-{x}": Method("auto", "faithful", None, (x,), STEPS[x]) for x in _FITTING},
}
NETWORK, CURVES = "network", "curves"
SGD_PARTS = (NETWORK, "lamfa", "auto")


@dataclasses.dataclass(frozen=True)
class Flags:
    languages: str = ",".join(LANGUAGES)
    models: str = ",".join(MODELS)
    seeds: str = "0"
    sgd: str | None = None
    ablations: str | None = None
    steps: int | None = None
    shard: str | None = None
    out_dir: str = "runs/paper"
    checkpoint_dir: str | None = None
    tables_only: bool = False
    page: str | None = None


FLAGS = Group(
    "Flags",
    Flags,
    {
        "languages": "Entries of experiments/paper/grid.py.",
        "models": "Entries of that file, or other presets such as gru.",
        "seeds": "Each decides the data, the training and the samples. The figures show the first.",
        "sgd": "Models to train by the paper's SGD as well, with the first seed.",
        "ablations": "Models on which to ablate lamfa and auto, with the first seed.",
        "steps": "Optimiser steps in place of the recipe's, for a quick trial.",
        "shard": "I/N runs the I-th of N shares of the cells, counting from 1.",
        "out_dir": "Folder for the records, tables and figures. A rerun reuses its records.",
        "checkpoint_dir": "Folder for trained networks. By default lamfa/checkpoints in "
        "$XDG_CACHE_HOME or ~/.cache. If empty, none is kept.",
        "tables_only": "Run nothing, and make tables and figures of all the records in --out_dir.",
        "page": "Also rewrite the tables of this page, as docs/paper.md, and figures/ beside it.",
    },
)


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


def make_tasks(flags: Flags) -> list[Task]:
    """Seed by seed, then the SGD runs. Raises ValueError for a bad flag or entry."""
    _check_entries()
    known: dict[str, Any] = MODELS | {n: ModelConfig(n) for n in PRESETS if n not in MODELS}
    languages = _names("languages", flags.languages, LANGUAGES)
    models = _names("models", flags.models, known)
    sgd = _names("sgd", flags.sgd, models) if flags.sgd is not None else []
    ablated = _names("ablations", flags.ablations, models) if flags.ablations is not None else []
    seeds = _seeds(flags.seeds)
    parts: dict[Cell, Sequence[str]] = {}
    for seed in seeds:
        for language in languages:
            for model in models:
                extras = [CURVES, *(ABLATIONS if model in ablated else ())]
                first = extras if seed == seeds[0] else []
                parts[Cell(language, model, OURS, seed)] = [NETWORK, *METHODS, *first]
    parts |= {Cell(x, model, SGD, seeds[0]): SGD_PARTS for x in languages for model in sgd}
    return [
        Task(
            cell,
            part,
            LANGUAGES[cell.language],
            known[cell.model],
            TrainConfig(recipe=cell.recipe, steps=flags.steps, seed=cell.seed),
        )
        for cell in _share(list(parts), flags.shard)
        for part in parts[cell]
    ]


def _check_entries() -> None:
    for table, entries in (("LANGUAGES", LANGUAGES), ("MODELS", MODELS)):
        for name, entry in entries.items():
            if fault := _name_fault(name) or _entry_fault(table, entry):
                raise ValueError(f"{table}[{name!r}] in experiments/paper/grid.py {fault}")


def _name_fault(name: str) -> str | None:
    """A flag must be able to list it, and a table to hold it."""
    if isinstance(name, str) and name and name.isprintable() and _listed(name) == [name]:
        return None
    return "needs a printable name, with no comma and no space at either end"


def _entry_fault(table: str, entry: object) -> str | None:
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


def _listed(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in text.split(",")))


def _names(flag: str, text: str, choices: Iterable[str]) -> list[str]:
    for name in _listed(text):
        if name not in choices:
            raise ValueError(f"--{flag} takes some of {', '.join(choices)}, not {name!r}")
    return _listed(text)


def _seeds(text: str) -> list[int]:
    if not all(re.fullmatch("[0-9]{1,9}", item) for item in _listed(text)):
        raise ValueError(f"--seeds takes whole numbers from 0, as in 0,1,2, not {text!r}")
    return list(dict.fromkeys(map(int, _listed(text))))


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
