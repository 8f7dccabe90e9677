"""`lamfa run`: train a model, extract its automaton, print its regex."""

import textwrap
from collections.abc import Sequence

from absl import flags

from lamfa_jax.cli import flag_groups, hosts, output, run_data, run_flags
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_classifier import LSTAR_DEFAULTS, ClassifierJob
from lamfa_jax.cli.run_flags import DATA, EXTRACTION, FILE, LSTAR, MODEL, PAPER, RUN, TRAINING
from lamfa_jax.cli.run_language_model import LanguageModelJob
from lamfa_jax.results.storage import RESULT

_LSTAR = (
    "--method=lstar trains an acceptor and not a language model. Its defaults are "
    f"{' '.join(f'--{name}={value}' for name, value in LSTAR_DEFAULTS.items())}, and it also "
    f"has the datasets {', '.join(run_flags.ACCEPTOR_DATASETS)}."
)
USAGE = f"""Trains a model on a language or a file, extracts its automaton and prints its regex.
A file needs no model, and gets one only with --model, or a flag about training or sampling one.

usage: lamfa run [FLAGS]
       python -m experiments.main [FLAGS]

example: lamfa run --dataset=div3 --model=lstm --out_dir=runs/div3
         lamfa run --data=events.txt --out_dir=runs/events
         lamfa run --method=lstar --dataset=tomita3

{textwrap.fill(_LSTAR, 100)}

Flags are shown with their defaults. --flagfile=FILE reads more, one a line."""
GROUPS = (DATA, FILE, READING, MODEL, RUN, EXTRACTION, TRAINING, PAPER, LSTAR, hosts.HOSTS)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Checks all that it can before any training."""
    flag_groups.refuse_paths(paths)
    spread = hosts.HOSTS.build(values)
    if values.method == "lstar" and spread.several:
        raise ValueError("--method=lstar runs on one host: leave out the flags for several")
    if run_data.suits(values):
        return run_data.run(values)
    job = ClassifierJob(values) if values.method == "lstar" else LanguageModelJob(values)
    names = [*job.file_names, output.FLAGS_FILE]
    team = hosts.join(spread)
    team.start(job.shared(), lambda: output.check_out_dir(values, names, RESULT))
    outcome = job.perform(team.mesh)
    if team.leads:
        output.deliver(outcome, values, job.flags)
    return 0
