"""mpiprof run"""

import contextlib
import sys
from typing import Annotated

import typer

from mpiprof.cli.sizes import parse_size
from mpiprof.errors import UsageError
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest
from mpiprof.views.units import printable


def run(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[--] APP [ARGS]...", help="The program and its arguments."),
    ] = None,
    ranks: Annotated[
        int | None,
        typer.Option(
            "-np",
            "-n",
            min=1,
            metavar="N",
            help="The number of ranks. With neither this nor --launcher, the program runs alone.",
        ),
    ] = None,
    launcher: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="The launcher and its own flags. Default: the mpiexec of the program's MPI.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--export",
            metavar="DIR",
            help="The report directory; %h is the host, %q{VAR} a variable. Default: a new one.",
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "-f", "--force-overwrite", help="Replace an earlier report, and nothing else."
        ),
    ] = False,
    buffer_size: Annotated[
        str, typer.Option(metavar="SIZE", help="Shared memory for each process's events.")
    ] = "32M",
) -> None:
    """Run a program, write its report, and print a summary to standard error.

    Example: mpiprof run -np 4 -- ./nek5000
    """
    if sys.platform != "linux":
        raise UsageError("Profiling needs Linux: here mpiprof can only read reports.")
    from mpiprof.launcher.job import Request, run_job

    buffer_bytes = parse_size(buffer_size, "--buffer-size", least="64K", most="4G")
    directory, manifest = run_job(
        Request(command or [], ranks, launcher, output, replace, buffer_bytes)
    )
    raise typer.Exit(_conclude(directory, manifest))


def _conclude(directory: ReportDirectory, manifest: Manifest) -> int:
    """Merge, print the summary, and give the job's status: a fault of ours never changes that."""
    from mpiprof.aggregator.finishing import finish, open_report
    from mpiprof.analysis.summary import analyse, summarise
    from mpiprof.views.terminal import print_summary

    status = manifest.launcher_status or 0
    try:
        finish(directory, manifest)
        with open_report(directory.path) as report:
            analysis = analyse(report)
            status = analysis.run.exit_code or 0
            print_summary(summarise(analysis), str(directory.path), sys.stderr)
    except Exception as error:
        with contextlib.suppress(OSError):
            message = (
                f"The report could not be finished ({error}); what was recorded is kept, "
                f"and `mpiprof report {directory.path}` reads it."
            )
            print(f"mpiprof: {printable(message)}", file=sys.stderr)
    return status
