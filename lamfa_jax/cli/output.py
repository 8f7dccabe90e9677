"""The end of a command that extracts: its rows are printed, and its files go to --out_dir."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from absl import flags

from lamfa_jax.results import records, storage
from lamfa_jax.results.audit import Audit
from lamfa_jax.results.base import BaseResult
from lamfa_jax.results.summary import Row, format_rows

FLAGS_FILE = "flags.json"
_INPUT_FLAGS = ("data", "prompt_file", "prompts", "messages")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A result, and what the command adds to its summary, to result.json and to its folder."""

    result: BaseResult | Audit
    rows: Sequence[Row]
    fields: Mapping[str, Any]
    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)


def check_out_dir(values: flags.FlagValues, names: Iterable[str], index: str) -> None:
    """Raises now what saving these files would."""
    if values.out_dir is not None:
        storage.check_writable(values.out_dir, names, index, inputs(values))


def announce(rows: Iterable[Row], warnings: Iterable[str]) -> None:
    """Prints what will be trained on, while there is still time to stop and say otherwise."""
    print(format_rows(rows), flush=True)
    for warning in warnings:
        print(f"lamfa: warning: {warning}", file=sys.stderr)


def deliver(outcome: Outcome, values: flags.FlagValues, given: Mapping[str, Any]) -> None:
    """Prints even if saving fails, and saves even if the pipe is closed."""
    try:
        print(
            *filter(None, [outcome.result.summary(), format_rows(outcome.rows)]),
            sep="\n",
            flush=True,
        )
    finally:
        if values.out_dir is not None:
            files = {FLAGS_FILE: records.dumps(records.encode(dict(given))), **outcome.files}
            storage.save(outcome.result, values.out_dir, outcome.fields, files, inputs(values))
    if values.out_dir is not None:
        print(format_rows([("saved", values.out_dir)]))


def recorded(values: flags.FlagValues, leaving_out: Collection[str] = ()) -> dict[str, Any]:
    """The value of each flag that bears on the result."""
    names = set(values) - {"out_dir", "checkpoint_dir", "flagfile", *leaving_out}
    return {name: values[name].value for name in sorted(names)}


def inputs(values: flags.FlagValues, paths: Sequence[str] = ()) -> storage.Inputs:
    """The files that the command reads, standard input included, whatever names they go by."""
    found = {}
    named = [*values.flagfile, *(getattr(values, x, "") for x in _INPUT_FLAGS)]
    paths = [*paths, *filter(None, [getattr(values, "intended", "")])]
    for path in filter(None, [*named, *paths, *(os.path.join(x, storage.RESULT) for x in paths)]):
        with contextlib.suppress(OSError):  # What is gone cannot be written over.
            found[path] = os.stat(sys.stdin.fileno() if path == "-" else os.path.expanduser(path))
    return found
