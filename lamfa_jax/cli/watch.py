"""`lamfa watch`: train a model, and extract its automaton at checkpoints along the way."""

import dataclasses
import os
from collections.abc import Iterator, Sequence

from absl import flags

from lamfa_jax.checks import check_count
from lamfa_jax.cli import flag_groups, output
from lamfa_jax.cli.intended_flags import INTENDED, intended_arguments
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import DATA, EXTRACTION, FILE, MODEL, PAPER, RUN, TRAINING
from lamfa_jax.cli.run_language_model import LanguageModelJob
from lamfa_jax.results import storage, timeline
from lamfa_jax.results.timeline import Moment, Timeline

MAX_CHECKPOINTS = 200
USAGE = """Trains a model, and shows how its rule forms from checkpoint to checkpoint.

usage: lamfa watch [FLAGS]

example: lamfa watch --dataset=div3 --model=lstm --out_dir=runs/div3-watch

It takes the flags of `lamfa run` for a language model, whose limits apply to each checkpoint.
With --intended, each is also audited, as by `lamfa audit`.
--out_dir receives the plot, watch.svg, and the data behind it."""


@dataclasses.dataclass(frozen=True)
class _Options:
    num_checkpoints: int = 10

    def __post_init__(self) -> None:
        check_count("num_checkpoints", self.num_checkpoints, 2, MAX_CHECKPOINTS)


_WATCH = flag_groups.Group(
    "Watching",
    _Options,
    {
        "num_checkpoints": "Step 0, then steps at an even ratio from 1% of the run to its end, "
        f"since a rule tends to form early. At most {MAX_CHECKPOINTS}."
    },
)
GROUPS = (_WATCH, INTENDED, DATA, FILE, READING, MODEL, RUN, EXTRACTION, TRAINING, PAPER)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Saves and prints each checkpoint as it is done, so that no error or Ctrl-C loses it."""
    flag_groups.refuse_paths(paths)
    if values.method == "lstar":
        raise ValueError("--method=lstar is for `lamfa run` alone")
    count, job = _WATCH.build(values).num_checkpoints, LanguageModelJob(values)
    output.check_out_dir(values, [timeline.PLOT], Timeline.INDEX)
    moments: tuple[Moment, ...] = ()
    for moment in _moments(job, count, values):
        moments += (moment,)
        heading = f"{timeline.heading(moment)}\n" if len(moments) == 1 else ""
        try:
            if values.out_dir is not None:
                fields, inputs = {"flags": job.flags}, output.inputs(values)
                storage.save(Timeline(moments), values.out_dir, fields, inputs=inputs)
        finally:
            print(heading + timeline.table_row(moment, first=bool(heading)), flush=True)
    print(timeline.conclusion(Timeline(moments)))
    if values.out_dir is None:
        print("With --out_dir=FOLDER, this is also plotted.")
    else:
        print(f"The plot is {os.path.join(values.out_dir, timeline.PLOT)}.")
    return 0


def _moments(job: LanguageModelJob, count: int, values: flags.FlagValues) -> Iterator[Moment]:
    dataset = job.prepare()
    rule = intended_arguments(values, dataset.symbols)
    with job.working() as progress:
        from lamfa_jax.auditing.watch import moments_of  # These two import JAX.
        from lamfa_jax.models.history import train_history

        arguments, kept = job.arguments(dataset), job.run.checkpoints
        history = train_history(dataset, job.model, job.training, count, kept, progress)
    moments = moments_of(history.params, history.apply_fn, **arguments, **rule)
    for done, step in enumerate(history.params):
        with job.working() as progress:  # The bar must be gone before the row is printed.
            progress(f"step {step}", done, len(history.params))
            moment = next(moments)
        yield moment
