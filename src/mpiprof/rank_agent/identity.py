"""Who this rank is, as far as can be told from outside the application."""

import os
import time
from collections.abc import Mapping

from mpiprof.protocol import rank_list
from mpiprof.protocol.notes import Identity

# Slurm's come last: under mpiexec inside sbatch they are set, and stale.
_RANK_AND_SIZE_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LOCAL_RANK_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")


def rank_and_size(environment: Mapping[str, str]) -> tuple[int, int] | tuple[None, None]:
    for names in _RANK_AND_SIZE_VARIABLES:
        rank, size = (environment.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return None, None


def local_rank(environment: Mapping[str, str]) -> int | None:
    values = (environment.get(name, "") for name in _LOCAL_RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal()), None)


def identify(rank: int | None, size: int | None) -> Identity:
    return Identity(
        host=os.uname().nodename,
        rank=rank,
        size=size,
        clock=_clock_name(),
        wall_clock_offset_ns=time.time_ns() - time.monotonic_ns(),
        has_gpu=any(map(os.path.exists, _GPU_DEVICE_FILES)),
        cpus=",".join(map(rank_list.write, rank_list.spans_of(os.sched_getaffinity(0)))),
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
    )


def _clock_name() -> str:
    """One boot has one monotonic clock, shifted by the time namespace where there is one."""
    name = ""
    for path in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        if os.path.exists(path):
            with open(path, encoding="ascii") as file:
                name += " ".join(file.read().split()) + ";"
    return name or os.uname().nodename
