"""Runs one list of checks in this process, and writes how each ended to a file.

usage: python -m tests.device_jobs FOLDER [PORT PROCESS]
"""

import json
import pathlib
import sys
import traceback
from unittest import mock

import pytest

from lamfa_jax import one_host
from lamfa_jax.cli import hosts
from lamfa_jax.cli.main import main
from lamfa_jax.devices import all_hosts
from tests.device_jobs import extraction, kernels, training
from tests.teachers.teaching import always_carrying

RUN = ["run", "--dataset=end0", "--model=lstm", "--steps=300", "--num_strings=500", "--restarts=0"]
RUN += ["--num_samples=1000", "--sample_max_len=8"]

FOUR_DEVICES = {
    "extraction": lambda _: extraction.same_result_with_each_batch_divided(),
    "small batch": lambda _: extraction.a_small_batch_is_padded_to_the_devices(),
    "sharded parameters": lambda _: extraction.sharded_parameters_stay_where_they_are(),
    "explicit axes": lambda _: extraction.a_model_written_for_explicit_axes_keeps_them(),
    "own devices": lambda _: extraction.a_model_that_names_its_own_devices_keeps_them(),
    "default device": lambda _: extraction.the_default_device_is_used_alone(),
    "logits": lambda _: extraction.undivided_batches_hold_no_more_logits_than_one_device_s(),
    "k-means": lambda _: kernels.same_clustering_from_a_share_on_each_device(),
    "counts": lambda _: kernels.same_counts_from_a_share_on_each_device(),
    "reserved axes": lambda _: kernels.an_axis_kept_for_parameters_counts_nothing_twice(),
    "training": training.on_four_devices,
    "training a GPT": lambda _: training.a_gpts_trees_are_divided_too(),
}


def command(folder):
    """This joins the processes, so it comes first."""
    port, process = sys.argv[2:]
    own = [f"--out_dir={folder}/out{process}", f"--checkpoint_dir={folder}/models{process}"]
    team = [f"--coordinator=127.0.0.1:{port}", "--num_processes=2", f"--process_id={process}"]
    assert main([*RUN, *own, *team]) == 0


def all_stop_if_one_cannot_go_on(_):
    team = hosts.Team(all_hosts(), leads=sys.argv[3] == "0")
    with pytest.raises(ValueError, match="process 1 has other flags or data"):
        team.start(sys.argv[3], lambda: None)
    with pytest.raises(ValueError, match="invalid literal" if team.leads else "cannot write"):
        team.start("the same", lambda: int("a full disk"))


def shared(check):
    """The check, with even the smallest model divided over the hosts."""
    return mock.patch.object(one_host, "LEAST_FLOPS", 0)(check)


TWO_PROCESSES = {
    "command": command,
    "start": all_stop_if_one_cannot_go_on,
    "extraction": shared(lambda _: extraction.same_result_with_each_batch_divided(all_hosts())),
    "clock": shared(lambda _: extraction.the_first_process_reads_the_clock()),
    "small model": lambda _: extraction.a_small_model_is_left_to_the_first_process(),
    "k-means": lambda _: kernels.same_clustering_from_a_share_on_each_device(all_hosts()),
    "counts": lambda _: kernels.same_counts_from_a_share_on_each_device(all_hosts()),
    "training": shared(training.on_two_hosts),
    "small network": lambda _: training.a_small_network_is_left_to_the_first_process(),
    "alone": lambda _: extraction.a_process_may_call_alone(),
}

if __name__ == "__main__":
    folder, endings = pathlib.Path(sys.argv[1]), {}
    for name, check in (TWO_PROCESSES if sys.argv[2:] else FOUR_DEVICES).items():
        try:
            with always_carrying():
                check(folder)
            endings[name] = "passed"
        except (Exception, pytest.fail.Exception):
            endings[name] = traceback.format_exc()
        (folder / f"endings{''.join(sys.argv[3:])}.json").write_text(json.dumps(endings))
