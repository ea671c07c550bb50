"""Choosing a rank's GPU for --gpu-bind, among those that Slurm or the user has left visible.

It runs in a short-lived process of its own, so that the driver starts in no process that stays.
"""

import contextlib
import fcntl
import os
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from mpiprof.protocol import layout, rank_list
from mpiprof.protocol.notes import Binding
from mpiprof.rank_agent.identity import local_rank

_LOCK_PATIENCE_S = 2.0


class Gpu(NamedTuple):
    selector: str  # What CUDA_VISIBLE_DEVICES calls it.
    uuid: str
    numa_node: int | None


class CannotBindError(Exception):
    """Why the rank runs unbound."""


def bind(policy: str) -> None:
    """Print the chosen GPU for the keeper, and leave a note for the agent."""
    directory = Path(os.environ[layout.DIRECTORY_VARIABLE])
    note = directory / layout.BINDING_FILE
    note.write_bytes(msgpack.packb(Binding(None, [], "the CUDA driver crashed or hung")))
    try:
        gpus = visible_gpus()
        with _one_rank_at_a_time(directory.parent):
            chosen = choose(
                policy, gpus, local_rank(os.environ), _own_numa_nodes(), _taken(directory)
            )
            note.write_bytes(msgpack.packb(Binding(chosen.uuid, [gpu.uuid for gpu in gpus], None)))
    except CannotBindError as error:
        note.write_bytes(msgpack.packb(Binding(None, [], str(error))))
    else:
        os.write(sys.stdout.fileno(), chosen.selector.encode())


def choose(
    policy: str, gpus: Sequence[Gpu], place: int | None, numa_nodes: set[int], taken: Counter[str]
) -> Gpu:
    """`place` is the rank's number on its host, and `taken` counts its neighbours' choices."""
    if policy.startswith("map:"):
        indices = [int(index) for index in policy.removeprefix("map:").split(",")]
        if place is None:
            place = taken.total()
        index = indices[place % len(indices)]
        if index >= len(gpus):
            raise CannotBindError(f"the map names GPU {index}, and only {len(gpus)} can be seen")
        return gpus[index]
    if policy == "round-robin" and place is not None:
        return gpus[place % len(gpus)]
    near = [gpu for gpu in gpus if policy == "closest" and gpu.numa_node in numa_nodes] or list(
        gpus
    )
    # Ranks on one NUMA node need not have consecutive numbers, so the least used GPU comes first.
    first = (place or 0) % len(near)
    return min(near[first:] + near[:first], key=lambda gpu: taken[gpu.uuid])


def visible_gpus() -> list[Gpu]:
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    entries = [entry.strip() for entry in given.split(",")] if given else []
    # A process is shown only one MIG instance, however many it is offered.
    if entries and all(entry.startswith("MIG-") for entry in entries):
        return [Gpu(entry, entry, None) for entry in entries]
    try:
        from cuda.bindings import driver

        def ask(function: Any, *arguments: object) -> Any:
            status, *answer = function(*arguments)
            if status != driver.CUresult.CUDA_SUCCESS:
                raise CannotBindError(f"{function.__name__} gave {status.name}")
            return answer[0] if answer else None

        ask(driver.cuInit, 0)
        gpus = []
        for index in range(ask(driver.cuDeviceGetCount)):
            device = ask(driver.cuDeviceGet, index)
            name = f"GPU-{uuid.UUID(bytes=bytes(ask(driver.cuDeviceGetUuid, device).bytes))}"
            attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID
            _, numa_node = driver.cuDeviceGetAttribute(attribute, device)  # None before CUDA 12.2.
            gpus.append(Gpu(entries[index] if entries else str(index), name, numa_node))
    except (ImportError, RuntimeError) as error:
        raise CannotBindError("the CUDA driver could not be loaded") from error
    if not gpus:
        raise CannotBindError("no GPU can be seen")
    return gpus


def _own_numa_nodes() -> set[int]:
    cpus = os.sched_getaffinity(0)
    return {
        int(path.parent.name.removeprefix("node"))
        for path in Path("/sys/devices/system/node").glob("node*/cpulist")
        if (listed := path.read_text().strip())
        and any(rank_list.holds(listed, cpu) for cpu in cpus)
    }


def _taken(directory: Path) -> Counter[str]:
    taken: Counter[str] = Counter()
    run_prefix = directory.name.rpartition("-")[0]
    for note in directory.parent.glob(f"{run_prefix}-*/{layout.BINDING_FILE}"):
        # A neighbour may be writing its first note, or ending.
        with contextlib.suppress(OSError, ValueError):
            if note.stat().st_uid == os.getuid() and (
                chosen := msgpack.unpackb(note.read_bytes())[0]
            ):
                taken[chosen] += 1
    return taken


@contextlib.contextmanager
def _one_rank_at_a_time(folder: Path) -> Iterator[None]:
    """Anyone can hold this lock, so go on without it after a while."""
    lock = os.open(folder, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_PATIENCE_S
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            time.sleep(0.002)
    try:
        yield
    finally:
        os.close(lock)
