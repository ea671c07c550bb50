"""mpiprof run"""

import contextlib
import shlex
import sys
from typing import Annotated

import typer

from mpiprof.cli import options, values
from mpiprof.errors import UsageError
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Filters, Limits, Manifest
from mpiprof.views.units import printable

_STRICT_STATUS = 3
_CAPTURE_RANGES = {"none": False, "cudaProfilerApi": True}
_TARGETS = {"all": False, "application-only": True}
_SWITCH = {"on": True, "off": False, "yes": True, "no": False}


def run(
    command: options.Command = None,
    ranks: options.RankCount = None,
    launcher: options.Launcher = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--export",
            "--output",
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
    gpu_bind: Annotated[
        str,
        typer.Option(metavar="none|round-robin|closest|map:0,1", help="Give each rank one GPU."),
    ] = "none",
    kernel_name: options.KernelName = None,
    kernel_regex: options.KernelRegex = None,
    kernel_name_base: options.KernelNameBase = None,
    launch_skip: options.LaunchSkip = None,
    launch_count: options.LaunchCount = None,
    nvtx_include: options.NvtxInclude = None,
    nvtx_exclude: options.NvtxExclude = None,
    _nvtx: options.Nvtx = False,
    traced_ranks: Annotated[
        str | None,
        typer.Option("--ranks", metavar="0,4-7", help="Trace only these; the rest keep totals."),
    ] = None,
    delay: Annotated[
        str | None, typer.Option("-y", "--delay", metavar="SECONDS", help="Begin the trace later.")
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option("-d", "--duration", metavar="SECONDS", help="End the trace, and not the job."),
    ] = None,
    capture_range: Annotated[
        str,
        typer.Option(metavar="cudaProfilerApi", help="Trace between cudaProfilerStart and Stop."),
    ] = "none",
    profile_from_start: Annotated[str, typer.Option(hidden=True)] = "on",
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most disk space for the trace.")
    ] = None,
    buffer_size: Annotated[
        str, typer.Option(metavar="SIZE", help="Shared memory for each process's events.")
    ] = "32M",
    target_processes: Annotated[
        str, typer.Option(metavar="all|application-only", help="Whether children are profiled.")
    ] = "all",
    no_gpu: Annotated[
        bool, typer.Option("--no-gpu", help="Leave CUPTI to the application.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the launch line, and run nothing.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 3 if a job that succeeded has a warning.")
    ] = False,
) -> None:
    """Run a program and write its report.

    Example: mpiprof run -np 4 -- ./nek5000
    """
    if sys.platform != "linux":
        raise UsageError("Profiling needs Linux: here mpiprof can only read reports.")
    from mpiprof.launcher.job import Job, Request

    command = command or []
    if replace and len(command) > 1 and command[0] in ("true", "false"):
        raise UsageError(f"-f takes no value, as it does in nsys: leave out '{command[0]}'.")
    changes = options.filter_changes(
        kernel_name,
        kernel_regex,
        kernel_name_base,
        launch_skip,
        launch_count,
        nvtx_include,
        nvtx_exclude,
    )
    filters = Filters(**changes)
    limits = Limits(
        ranks=values.parse_ranks(traced_ranks, ranks),
        delay_ns=values.parse_seconds(delay, "--delay"),
        duration_ns=values.parse_seconds(duration, "--duration"),
        capture_range=values.parse_choice(capture_range, "--capture-range", _CAPTURE_RANGES)
        or not values.parse_choice(profile_from_start, "--profile-from-start", _SWITCH),
        max_bytes=None
        if max_size is None
        else values.parse_size(max_size, "--max-size", least="16K", most="1000000G"),
        application_only=values.parse_choice(target_processes, "--target-processes", _TARGETS),
        no_gpu=no_gpu,
    )
    if no_gpu and (filters.given or limits.capture_range):
        raise UsageError(
            "Kernel filters and --capture-range need GPU tracing: leave them out, or --no-gpu."
        )
    buffer_bytes = values.parse_size(buffer_size, "--buffer-size", least="64K", most="4G")
    job = Job(
        Request(
            command, ranks, launcher, buffer_bytes, values.parse_gpu_bind(gpu_bind), filters, limits
        )
    )
    if dry_run:
        print(shlex.join(job.launch_line()), file=sys.stderr)
        return
    raise typer.Exit(_conclude(*job.run(output, replace=replace), strict=strict))


def _conclude(directory: ReportDirectory, manifest: Manifest, *, strict: bool) -> int:
    """Merge, print the summary, and give the job's status: a fault of ours never changes that."""
    from mpiprof.aggregator.finishing import finish, open_report
    from mpiprof.analysis.summary import analyse, summarise
    from mpiprof.views.terminal import print_summary

    status, healthy = manifest.launcher_status or 0, False
    try:
        finish(directory, manifest)
        with open_report(directory.path) as report:
            analysis = analyse(report)
            status = analysis.run.exit_code or 0
            healthy = all(finding.severity == "info" for finding in analysis.findings)
            print_summary(summarise(analysis), str(directory.path), sys.stderr)
    except Exception as error:
        with contextlib.suppress(OSError):
            message = (
                f"The report could not be finished ({error}); what was recorded is kept, "
                f"and `mpiprof report {directory.path}` reads it."
            )
            print(f"mpiprof: {printable(message)}", file=sys.stderr)
    return status or (_STRICT_STATUS if strict and not healthy else 0)
