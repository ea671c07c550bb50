"""What the doctor runs as each rank: python -m mpiprof.doctor.probe [MPI_LIBRARY [EXTRA ...]].

It prints one line of facts about its node.
"""

import ctypes
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from mpiprof.rank_agent.gpu_binding import CannotBindError, visible_gpus

MARK = "mpiprof-probe "
NO_MPI_LIBRARY = "no library"

_SYS_ADMIN, _PERFMON = 21, 38
_MPI_JOB = """
from mpi4py import MPI
assert MPI.COMM_WORLD.allreduce(1) == MPI.COMM_WORLD.size
"""


def _try_mpi(library: str, extras: list[str]) -> str | None:
    """Give an error, if any. A process of its own keeps a crash from hiding the other facts."""
    found = next(filter(None, map(_locate, library.split(os.pathsep))), None)
    if not found:
        return NO_MPI_LIBRARY
    with tempfile.TemporaryDirectory() as folder:
        # mpi4py's wheel asks for these names, and Debian and Cray have others.
        wanted = "libmpi.so.12" if ".so.12" in os.path.realpath(found) else "libmpi.so.40"
        os.symlink(found, link := os.path.join(folder, wanted))
        search = [folder, os.path.dirname(found), os.environ.get("LD_LIBRARY_PATH")]
        settings = {
            "MPI4PY_LIBMPI": link,
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search)),
            "LD_PRELOAD": os.pathsep.join([os.environ.get("LD_PRELOAD", ""), *extras]),
        }
        done = subprocess.run(
            [sys.executable, "-P", "-c", _MPI_JOB],
            env=os.environ | settings,
            close_fds=False,  # The launcher's connection is one of them.
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
    lines = [line.strip() for line in done.stderr.splitlines() if any(map(str.isalpha, line))] or [
        ""
    ]
    # Python's errors end with their cause, and MPI's begin with it.
    cause = lines[-1] if "Traceback" in done.stderr else " ".join(lines[:3])
    return f"status {done.returncode}: {cause[:300]}" if done.returncode else None


def _locate(library: str) -> str | None:
    """Give a library's path, where the loader would find it by a bare name."""
    if os.sep in library:
        return library if os.path.exists(library) else None
    try:
        ctypes.CDLL(library)
    except OSError:
        return None
    stem = re.escape(library.partition(".")[0])
    return next(
        iter(re.findall(rf"(?m) (/.*/{stem}\.so[.\d]*)$", Path("/proc/self/maps").read_text())),
        None,
    )


def _may_read_counters() -> bool | None:
    parameters = Path("/proc/driver/nvidia/params")
    if not parameters.exists():
        return None
    capabilities = int(re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0], 16)
    privileged = any(capabilities >> bit & 1 for bit in (_SYS_ADMIN, _PERFMON))
    return privileged or "RmProfilingAdminOnly: 1" not in parameters.read_text()


def main() -> None:
    try:
        gpus, gpu_error = len(visible_gpus()), None
    except CannotBindError as error:
        gpus, gpu_error = 0, str(error)
    facts = {
        "host": socket.gethostname(),
        "gpus": gpus,
        "gpu_error": gpu_error,
        "may_read_counters": _may_read_counters(),
        "shm_free_bytes": shutil.disk_usage("/dev/shm").free
        if os.access("/dev/shm", os.W_OK)
        else 0,
        "lists_children": os.path.exists(f"/proc/self/task/{os.getpid()}/children"),
        "mpi_error": _try_mpi(sys.argv[1], sys.argv[2:]) if sys.argv[1:] else None,
    }
    os.write(sys.stdout.fileno(), f"{MARK}{json.dumps(facts)}\n".encode())


if __name__ == "__main__":
    main()
