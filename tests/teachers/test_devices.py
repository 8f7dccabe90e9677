"""Four simulated devices, and two processes over loopback. The checks are in device_jobs/."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import chex
import jax
import pytest

import lamfa_jax
from lamfa_jax.cli import hosts
from lamfa_jax.cli.main import main
from lamfa_jax.devices import choose_devices
from tests.device_jobs import training
from tests.device_jobs.__main__ import FOUR_DEVICES, RUN, TWO_PROCESSES

ROOT = Path(__file__).parents[2]


def run_together(folder, commands, devices):
    """The output of each process. None outlives the test."""
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    # Code that comes from the compile cache does not report its sharding.
    env |= {"JAX_ENABLE_COMPILATION_CACHE": "false", "XDG_CACHE_HOME": str(folder / "cache")}
    logs = [folder / f"log{index}" for index in range(len(commands))]
    processes = []
    try:
        for command, log in zip(commands, logs, strict=True):
            with log.open("w") as out:
                processes.append(
                    subprocess.Popen([sys.executable, *command], cwd=ROOT, env=env, stdout=out)
                )
        assert [process.wait(timeout=600) for process in processes] == [0] * len(commands)
    finally:
        for process in processes:
            process.kill()
    return [log.read_text() for log in logs]


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four")
    run_together(folder, [["-m", "tests.device_jobs", folder]], devices=4)
    return folder


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    run_together(folder, [["-m", "tests.device_jobs", folder, port, i] for i in "01"], devices=1)
    return folder


def test_training_is_the_same_inside_a_mesh_that_the_caller_has_set():
    options = {"regex": "(ab)+", "model": "lstm", "steps": 2}
    with jax.set_mesh(jax.make_mesh((1,), ("own",))):
        inside = jax.device_get(lamfa_jax.train_model(**options)[0])
    chex.assert_trees_all_equal(inside, jax.device_get(lamfa_jax.train_model(**options)[0]))


@pytest.mark.parametrize("check", FOUR_DEVICES)
def test_on_four_devices(four, check):
    ending = json.loads((four / "endings.json").read_text())[check]
    assert ending == "passed", ending


def test_a_checkpoint_from_four_devices_opens_on_one(four):
    if jax.device_count() > 1:
        pytest.skip("this process has several devices")
    training.opens_on_one_device(four)


@pytest.mark.parametrize("check", TWO_PROCESSES)
def test_in_two_processes(two, check):
    for process in "01":
        ending = json.loads((two / f"endings{process}.json").read_text())[check]
        assert ending == "passed", ending


def test_only_process_0_prints_and_writes_and_it_finds_what_one_process_does(two, tmp_path):
    assert ["verdict" in (two / f"log{process}").read_text() for process in "01"] == [True, False]
    assert not (two / "out1").exists() and not (two / "models1").exists()
    assert any((two / "models0").iterdir())
    command = [
        "-c",
        "from lamfa_jax.cli.main import main; exit(main())",
        *RUN,
        f"--out_dir={two / 'alone'}",
        "--checkpoint_dir=",
    ]
    run_together(tmp_path, [command], devices=1)
    shared, alone = (lamfa_jax.load_result(two / name).dfa for name in ("out0", "alone"))
    assert shared.difference(alone) is None
    assert shared.difference(lamfa_jax.DFA.from_regex("[01]*0")) is None


def test_the_guide_s_example_prints_what_it_says(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/devices.md").read_text("utf-8"), re.S)[1]
    assert run_together(tmp_path, [["-c", code]], devices=1) == [code.rpartition("# ")[2]]


@pytest.fixture
def own_settings(monkeypatch, tmp_path):
    """Keeps a command from turning on the user's compile cache in this process."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--process_id=1"], "go together"),
        (["--coordinator=localhost", "--num_processes=2", "--process_id=0"], "HOST:PORT"),
        (["--coordinator=localhost:1", "--num_processes=2", "--process_id=2"], "from 0 to 1"),
        (["--multihost", "--method=lstar"], "runs on one host"),
        (["--multihost"], "found no TPU slice"),
        (["--sample_batch_size=0"], "sample_batch_size must be"),
    ],
)
def test_bad_flags_are_refused(own_settings, monkeypatch, capsys, flags, message):
    def finds_no_cluster(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", finds_no_cluster)
    assert main(["run", *flags]) == 2
    assert message in capsys.readouterr().err


def test_without_flags_no_other_host_is_looked_for(monkeypatch):
    monkeypatch.delattr(jax.distributed, "initialize")
    assert hosts.join(hosts.Hosts()) == hosts.Team(mesh=None, leads=True)


@pytest.mark.parametrize(
    ("environment", "keeps_all"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, True),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, True),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "JAX_LOCAL_DEVICE_IDS": "0,1"}, False),
    ],
)
def test_a_process_alone_on_its_host_keeps_its_gpus(monkeypatch, environment, keeps_all):
    """Given no list, JAX leaves a process of such a job one GPU. An empty list hides none."""
    given = {}
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": "", **environment})
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: given.update(options))
    hosts.join(hosts.Hosts(multihost=True))
    assert given == {"local_device_ids": [] if keeps_all else None}


@pytest.mark.parametrize(("own", "expected"), [(None, "false"), ("true", "true")])
def test_beside_pytorch_jax_takes_only_the_memory_that_it_uses(monkeypatch, own, expected):
    pytest.importorskip("torch")
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setattr(os, "environ", {name: own} if own else {})
    choose_devices()
    assert os.environ[name] == expected
