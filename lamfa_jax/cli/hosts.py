"""The flags that spread one run over several hosts, and the start of such a run."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from lamfa_jax.checks import check_count
from lamfa_jax.cli import runtime
from lamfa_jax.cli.flag_groups import Group

if TYPE_CHECKING:
    from jax.sharding import Mesh


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hosts:
    """With none of these set, a run has one process and opens no connection."""

    multihost: bool = False
    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None

    def __post_init__(self) -> None:
        given = (self.coordinator, self.num_processes, self.process_id)
        if given == (None,) * 3:
            return
        if self.coordinator is None or self.num_processes is None or self.process_id is None:
            raise ValueError("--coordinator, --num_processes and --process_id go together")
        address = re.fullmatch(r"[^\s/]+:([0-9]{1,5})", self.coordinator)
        if not address or not 0 < int(address[1]) < 2**16:
            raise ValueError(f"coordinator must be HOST:PORT, not {self.coordinator!r}")
        check_count("num_processes", self.num_processes, 1)
        check_count("process_id", self.process_id, 0, self.num_processes - 1)

    @property
    def several(self) -> bool:
        return self.multihost or self.coordinator is not None


HOSTS = Group(
    "Several hosts (each runs the same command; a host's own devices need no flag)",
    Hosts,
    {
        "multihost": "Join the other hosts of a TPU slice or a cluster job, which JAX finds.",
        "coordinator": "HOST:PORT at which process 0 listens, to name the hosts yourself.",
        "num_processes": "With --coordinator, how many processes there are.",
        "process_id": "With --coordinator, this one's number, from 0. Only process 0 writes.",
    },
)


@dataclasses.dataclass(frozen=True)
class Team:
    """The processes of one run."""

    mesh: "Mesh | None" = None  # None for a process on its own.
    leads: bool = True  # Whether this is the process that prints the result and writes.

    def start(self, job: object, check_outputs: Callable[[], None]) -> None:
        """Raises on every process if their `job`s differ, or if the leader cannot write.

        Otherwise the rest would wait for a process that has gone, or gone another way.
        """
        if self.mesh is None:
            return check_outputs()
        from jax.experimental.multihost_utils import process_allgather

        digest, ready = hashlib.sha256(repr(job).encode()).digest(), False
        try:
            if self.leads:
                check_outputs()
            ready = True
        finally:
            reports = np.asarray(process_allgather(np.array([ready, *digest], np.int32)))
        if not reports[:, 0].all():
            raise ValueError("process 0 cannot write its results; its own message says why")
        if (differs := (reports != reports[0]).any(axis=1)).any():
            raise ValueError(
                f"process {differs.argmax()} has other flags or data than process 0: "
                "run the same command, on the same file, on every host"
            )


def _own_devices() -> list[int] | None:
    """An empty list keeps all of a host's GPUs for a process that is alone on it.

    With None, JAX takes those of `JAX_LOCAL_DEVICE_IDS`, or else under Slurm and Open MPI the
    one GPU whose number is the process's own on its host.
    """
    env = os.environ
    alone = env.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1" or (
        env.get("SLURM_NTASKS", "") == env.get("SLURM_STEP_NUM_NODES")
    )
    return [] if alone and "JAX_LOCAL_DEVICE_IDS" not in env else None


def join(hosts: Hosts) -> Team:
    """Waits for the other processes, if there are to be any."""
    if not hosts.several:
        return Team()
    runtime.start_jax()
    import jax

    from lamfa_jax.devices import all_hosts, is_first_process

    if hosts.coordinator is None:
        try:
            jax.distributed.initialize(local_device_ids=_own_devices())
        except ValueError as error:
            raise ValueError(
                f"--multihost found no TPU slice or cluster job ({error}); give --coordinator, "
                '--num_processes and --process_id, or on Kubernetes pip install "jax[k8s]"'
            ) from error
    else:
        # Told everything, JAX probes nothing, and listens on the one address.
        jax.distributed.initialize(
            hosts.coordinator,
            hosts.num_processes,
            hosts.process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=os.environ.get(
                "JAX_COORDINATOR_BIND_ADDRESS", hosts.coordinator
            ),
        )
    return Team(all_hosts(), is_first_process())
