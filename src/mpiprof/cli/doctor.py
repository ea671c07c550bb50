"""mpiprof doctor"""

import dataclasses
import sys
from typing import Annotated

import typer

from mpiprof.cli import options
from mpiprof.errors import UsageError
from mpiprof.views.units import printable


def doctor(
    command: options.Command = None,
    ranks: options.RankCount = None,
    launcher: options.Launcher = None,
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

    checks = list(diagnose(command or [], ranks, launcher))
    ready = all(check.status != "problem" for check in checks)
    if format is options.Format.JSON:
        write_document(
            {"ready": ready, "checks": list(map(dataclasses.asdict, checks))}, sys.stdout
        )
    else:
        for check in checks:
            print(
                printable(
                    f"{check.status:8}{check.name:9}{check.message} {check.fix or ''}".rstrip()
                )
            )
    raise typer.Exit(0 if ready else 1)
