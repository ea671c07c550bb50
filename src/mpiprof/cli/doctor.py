"""mpiprof doctor"""

import dataclasses
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from mpiprof.cli import options, values
from mpiprof.doctor.check import Check
from mpiprof.errors import UsageError
from mpiprof.saying import printable

_DEADLINE = "120"


def doctor(
    command: options.Command = None,
    ranks: options.RankCount = None,
    launcher: options.Launcher = None,
    self_test: Annotated[
        bool,
        typer.Option("--self-test", help="Profile kernels of known work on this GPU instead."),
    ] = False,
    deadline: Annotated[
        str | None,
        typer.Option(metavar="SECONDS", help=f"The self-test's time limit; {_DEADLINE} if none."),
    ] = None,
    format: Annotated[
        options.Format, typer.Option(help="For people, or for programs.")
    ] = options.Format.TEXT,
) -> None:
    """Find what would spoil a run, without running the program.

    Exits 1 if there is such a problem.

    Example: mpiprof doctor -np 4 -- ./nek5000
    """
    if sys.platform != "linux":
        raise UsageError("Profiling needs Linux: here mpiprof can only read reports.")
    from mpiprof.doctor.diagnosis import diagnose
    from mpiprof.views.json_report import write_document

    if self_test and (command or ranks or launcher is not None):
        raise UsageError(
            "--self-test runs a program of its own on this node: leave out the program, -np and "
            "--launcher, and put any srun ahead of mpiprof."
        )
    if deadline is not None and not self_test:
        raise UsageError("--deadline is the self-test's: add --self-test, or leave it out.")

    checks = []
    name_width = 26 if self_test else 9
    for check in _self_test(deadline) if self_test else diagnose(command or [], ranks, launcher):
        checks.append(check)
        if format is not options.Format.JSON:
            row = f"{check.status:8}{check.name:{name_width}}{check.message} {check.fix or ''}"
            print(printable(row.rstrip()), flush=True)
    ready = all(check.status != "problem" for check in checks)
    if format is options.Format.JSON:
        write_document(
            {"ready": ready, "checks": list(map(dataclasses.asdict, checks))}, sys.stdout
        )
    raise typer.Exit(0 if ready else 1)


def _self_test(deadline: str | None) -> Iterator[Check]:
    from mpiprof.doctor.self_test.verdict import self_test
    from mpiprof.launcher.installation import find_installation

    find_installation()
    deadline_ns = values.parse_seconds(_DEADLINE if deadline is None else deadline, "--deadline")
    if not deadline_ns:
        raise UsageError("--deadline 0 leaves no time: give more, or leave it out.")
    return self_test(deadline_ns / 1e9)
