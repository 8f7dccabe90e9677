"""`lamfa watch`: train a model, and extract its automaton at checkpoints along the way."""

import dataclasses
import os
from collections.abc import Iterator, Sequence

from lamfa_jax.checks import check_count
from lamfa_jax.cli import flag_groups, run, runtime
from lamfa_jax.cli.arguments import HELP_FLAGS, paths_among
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.run_flags import DATA, DEFAULT_DATASET, EXTRACTION, GROUPS, LSTAR, Job, read_job
from lamfa_jax.data.languages import LANGUAGES
from lamfa_jax.results import storage, timeline
from lamfa_jax.results.timeline import Moment, Timeline

MAX_CHECKPOINTS = 200
_USAGE = """Trains a model, and shows how its rule forms from checkpoint to checkpoint.

usage: lamfa watch [FLAGS]

example: lamfa watch --dataset=div3 --model=lstm --out_dir=runs/div3-watch

It takes the flags of `lamfa run` for a language model, whose limits apply to each checkpoint.
--out_dir receives the plot, watch.svg, and the data behind it."""


@dataclasses.dataclass(frozen=True)
class _Options:
    num_checkpoints: int = 10

    def __post_init__(self) -> None:
        check_count("num_checkpoints", self.num_checkpoints, 2, MAX_CHECKPOINTS)


_WATCH = flag_groups.Group(
    "Watching",
    _Options,
    {"num_checkpoints": "Step 0, then steps at an even ratio up to the last one."},
)


def main(args: Sequence[str]) -> int:
    """Prints each checkpoint as it is done, and saves those that are, even after an error."""
    if HELP_FLAGS.intersection(args):
        print(_USAGE, flag_groups.describe([_WATCH, *_groups()]), sep="\n")
        return 0
    values = flag_groups.define([_WATCH])
    job = read_job(paths_among(values, args, known_only=True))
    count, out_dir = _WATCH.build(values).num_checkpoints, job.run.out_dir
    if out_dir is not None:
        storage.check_files(out_dir, timeline.FILES, timeline.FOLDER)
    moments: list[Moment] = []
    try:
        for moment in _moments(job, count):
            moments.append(moment)
            if len(moments) == 1:
                print(timeline.HEADING)
            print(timeline.table_row(moment, first=len(moments) == 1), flush=True)
    except KeyboardInterrupt as interrupt:
        if job.checkpoint_dir:
            interrupt.add_note("The same command keeps the training that is done.")
        raise
    finally:
        if moments and out_dir is not None:
            flags = job.flags | {"num_checkpoints": count}
            timeline.save_timeline(Timeline(tuple(moments)), out_dir, flags=flags)
    print(timeline.conclusion(Timeline(tuple(moments))))
    if out_dir is None:
        print("With --out_dir=FOLDER, this is also plotted.")
    else:
        print(f"The plot is {os.path.join(out_dir, timeline.PLOT)}.")
    return 0


def _groups() -> Iterator[flag_groups.Group]:
    """Those of `lamfa run`, without what is for --method=lstar."""
    languages = f"A built-in language: {', '.join(LANGUAGES)}. By default {DEFAULT_DATASET}."
    methods = "auto, lamfa (the paper's), or kmeans (the paper's, without merging)."
    texts = {DATA.title: {"dataset": languages}, EXTRACTION.title: {"method": methods}}
    for group in GROUPS:
        if group is not LSTAR:
            yield dataclasses.replace(group, help={**group.help, **texts.get(group.title, {})})


def _moments(job: Job, count: int) -> Iterator[Moment]:
    dataset = run.prepare_dataset(job)
    with progress_bars() as progress:
        progress("loading", 0, 1)
        runtime.start_jax()
        from lamfa_jax.learners.watch import moments_of  # These two import JAX.
        from lamfa_jax.models.history import train_history

        arguments = run.extraction_arguments(job, dataset)
        history = train_history(
            dataset, job.model, job.training, count, job.checkpoint_dir, progress
        )
    moments = moments_of(history.params, history.apply_fn, **arguments)
    for done, step in enumerate(history.params):
        with progress_bars() as progress:  # The bar must be gone before the row is printed.
            progress(f"step {step}", done, len(history.params))
            moment = next(moments)
        yield moment
