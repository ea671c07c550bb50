"""Running the self-test's program, bare or under `mpiprof run`, within a time limit."""

import contextlib
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpiprof.own_python import module_command

_GRACE_S = 3
# With these, `run` would start a step on every node, or wait for other ranks.
_OF_LAUNCHERS = ("SLURM_", "OMPI_", "PMI", "PALS_", "FLUX_", "MPI_LOCAL")


@dataclass(frozen=True)
class Job:
    report: Path
    facts: dict[str, Any]  # What the program printed.
    failure: str | None


def run_job(report: Path, options: list[str] | None, limit_s: float) -> Job:
    """With no options, the program runs bare."""
    command = module_command("mpiprof.doctor.self_test.program")
    if options is not None:
        command = [*module_command("mpiprof"), "run", "-o", str(report), *options, "--", *command]
    printed, said = report.with_suffix(".out"), report.with_suffix(".log")
    # Files, since a process that hangs in the driver would hold a pipe open.
    with printed.open("wb") as output, said.open("wb") as errors:
        process = subprocess.Popen(
            command,
            env={
                name: value
                for name, value in os.environ.items()
                if not name.startswith(_OF_LAUNCHERS)
            },
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    try:
        status = process.wait(limit_s)
    except subprocess.TimeoutExpired:
        return Job(report, {}, f"it did not end within {limit_s:.3g} s")
    finally:
        _end(process)
    lines = printed.read_text(errors="replace").splitlines()
    found = (json.loads(line) for line in lines if line.startswith('{"'))
    facts: dict[str, Any] = next(found, {})
    if status or not facts:
        return Job(report, facts, f"it ended with status {status}, and {said} has what it said")
    return Job(report, facts, facts.get("error"))


def _end(process: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
