"""Prints the tables of docs/speed.md: us and each peer on the same work, with the targets.

    python -m experiments.speed --tables=lloyd,hidden_states
    python -m experiments.speed --checkpoint_dir=FOLDER --page=docs/speed.md

The peers come with the extra `lamfa-jax[benchmark]`.
"""

import functools
import importlib.util
import pathlib
import tempfile
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from absl import app, flags

from experiments import pages
from experiments.speed import ours
from experiments.speed.measuring import isolated
from experiments.speed.tables import TABLES, Setup

_PEERS = {"sampling": "torch", "lloyd": "faiss", "hidden_states": "faiss"}

_TABLES = flags.DEFINE_list("tables", list(TABLES), "Which tables to print.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "The fewest warm runs of a job.", lower_bound=1)
_CHECKPOINT_DIR = flags.DEFINE_string("checkpoint_dir", None, "Keeps networks for the next run.")
_PAGE = flags.DEFINE_string("page", None, "A page whose marked regions receive the tables.")


def run(names: Sequence[str], scratch: pathlib.Path, page: pathlib.Path | None) -> None:
    if page:
        pages.check_regions(page, names)
    checkpoints = pathlib.Path(_CHECKPOINT_DIR.value or scratch)
    network = functools.cache(lambda language: isolated(ours.train, language, checkpoints))
    setup = Setup(network, scratch, _REPEATS.value)
    for name in names:
        text = TABLES[name](setup)
        print(f"## {name}\n\n{text}\n", flush=True)
        if page:
            pages.rewrite_regions(page, {name: text})


def main(argv: Sequence[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected arguments: {' '.join(argv[1:])}")
    if not _TABLES.value or set(_TABLES.value) - set(TABLES):
        raise app.UsageError(f"--tables takes some of {', '.join(TABLES)}")
    for name in _TABLES.value:
        if name in _PEERS and not importlib.util.find_spec(_PEERS[name]):
            raise SystemExit(f"error: {name} needs {_PEERS[name]}: install lamfa-jax[benchmark]")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            page = pathlib.Path(_PAGE.value) if _PAGE.value else None
            run(_TABLES.value, pathlib.Path(scratch), page)
    except (OSError, ValueError, BrokenExecutor) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    app.run(main)
