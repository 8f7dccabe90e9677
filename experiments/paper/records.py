"""What one part of one cell measured, and its file. Tables and figures are made of these alone."""

import dataclasses
import hashlib
import json
import pathlib
import re
from typing import Any

from lamfa_jax import DFA
from lamfa_jax.results import atomic, records

FORMAT_VERSION = 1
FOLDER = "records"
OURS, SGD = "adamw", "paper"  # The recipes.
NETWORK, CURVES = "network", "curves"  # The parts of a cell that are no extraction.
_LONGEST_NAME = 60


@dataclasses.dataclass(frozen=True)
class Cell:
    """One trained network."""

    language: str
    model: str
    recipe: str
    seed: int

    def __str__(self) -> str:
        return f"{self.language} {self.model}{' SGD' * (self.recipe == SGD)} seed {self.seed}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scores:
    """The paper's measures. Rates are percentages, and cross-entropies nats per string."""

    valid: float
    valid_ood: float
    cross_entropy: float
    cross_entropy_ood: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Network(Scores):
    num_params: int
    train_loss: float
    train_floor: float  # The entropy of the training strings, and of the two held-out sets.
    floor: float
    floor_ood: float
    training_seconds: float  # As its checkpoint has it.
    reused: bool  # Whether an earlier run had trained it.
    truth: DFA


@dataclasses.dataclass(frozen=True, kw_only=True)
class Automaton(Scores):
    recall: float
    recall_ood: float
    recall_members: float | None  # Of the language's `members`, if it lists them.
    wrongly_accepted: str | None  # A shortest such string, by comparing the automata.
    wrongly_rejected: str | None
    only_empty: bool  # Whether the empty string is all that they differ on.
    states: int  # Of the minimal DFA.
    pdfa_states: int
    clusters: int | None  # For the paper's methods.
    verdict: str
    stop_reason: str
    extraction_seconds: float
    sampling_seconds: float  # The part of that spent on sampling the network.
    regex: str | None
    dfa: DFA

    @property
    def exact(self) -> bool:
        return self.wrongly_accepted is None and self.wrongly_rejected is None


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtK:
    """The paper's method with k fixed."""

    k: int
    before: Scores
    after: Scores  # Merging.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hidden:
    """Hidden states on their first two principal components."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    states: tuple[int, ...]  # Of the true automaton; -1 after an illegal step.
    clusters: tuple[int, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Curves:
    """What the figures need of a network."""

    by_k: tuple[AtK, ...]
    hidden: Hidden
    walks: tuple[str, ...]  # Each as the indices of its symbols, with spaces between.
    accuracy: tuple[float, ...]  # The network's, on their prefixes of length 1, 2 and so on.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """It holds one of the last four fields."""

    cell: Cell
    part: str
    dependency: str
    settings: dict[str, Any]  # Under "training" and "part", all that decides the figures.
    steps: int | None = None  # Of training, if they were not the recipe's own.
    seconds: float = 0.0  # Training aside.
    peak_bytes: int = 0  # Of the cell's process, up to the end of this part.
    machine: str = ""
    error: str | None = None
    network: Network | None = None
    automaton: Automaton | None = None
    curves: Curves | None = None


def path_of(out_dir: pathlib.Path, cell: Cell, part: str) -> pathlib.Path:
    names = "-".join(map(_in_file_name, (cell.language, cell.model)))
    return out_dir / FOLDER / f"{names}-{cell.recipe}-seed{cell.seed}-{part}.json"


def _in_file_name(name: str) -> str:
    """A name that has to be altered gains a digest, so that a*b and a+b stay apart."""
    plain = re.sub("[^A-Za-z0-9_]", "_", name)[:_LONGEST_NAME]
    return name if plain == name else f"{plain}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def save(out_dir: pathlib.Path, record: Record) -> None:
    data = {"format_version": FORMAT_VERSION, **records.encode(record)}
    atomic.write_file(path_of(out_dir, record.cell, record.part), records.dumps(data))


class NewerFormatError(ValueError):
    """A later release wrote the record."""


def load(path: pathlib.Path) -> Record:
    """Raises a ValueError that names the file and the fault."""
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict):
            raise ValueError("it holds no JSON object")
        version = records.decode(int, data.get("format_version"), "format_version")
        if version <= FORMAT_VERSION:
            if not isinstance(data.get("settings"), dict):
                raise ValueError("settings must be an object")
            record = records.decode(Record, data, "")
            kinds = ["network", "curves", "automaton"]
            wanted = record.part if record.part in kinds else "automaton"
            if not record.error and [x for x in kinds if getattr(record, x)] != [wanted]:
                raise ValueError(f"it holds neither an error nor just the {wanted} of its part")
            return record
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a record of the grid: {error}") from error
    raise NewerFormatError(
        f"{path} has format {version}, but this release reads up to {FORMAT_VERSION}; "
        "upgrade lamfa-jax or choose another --out_dir"
    )


def load_all(out_dir: pathlib.Path) -> list[Record]:
    found = [load(path) for path in sorted((out_dir / FOLDER).glob("[!.]*.json"))]
    if not found:
        raise ValueError(f"{out_dir / FOLDER} holds no records; run the grid first")
    return found
