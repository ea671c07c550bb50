"""mpiprof run"""

import contextlib
import importlib
import os
import shlex
import sys
from typing import Annotated

import typer

from mpiprof.cli import options, values
from mpiprof.cli.recording import as_typed, with_recording_options
from mpiprof.errors import UsageError
from mpiprof.store.manifest import Recording


@with_recording_options
def run(
    recording: Recording,
    context: typer.Context,
    command: options.Command = None,
    ranks: options.RankCount = None,
    launcher: options.Launcher = None,
    output: options.Output = None,
    replace: options.Replace = False,
    report_signal: Annotated[
        str | None,
        typer.Option(metavar="SIGNAL", help="On this signal, write the report so far and go on."),
    ] = None,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
) -> None:
    """Run a program, or your own launch line, and write its report.

    Example: mpiprof run -np 4 -- ./nek5000
    """
    from mpiprof.launcher.job import Job
    from mpiprof.launcher.task import Task, is_one_of_several

    command = command or []
    if replace and len(command) > 1 and command[0] in ("true", "false"):
        raise UsageError(f"-f takes no value, as it does in nsys: leave out '{command[0]}'.")
    values.check_ranks(recording.limits.ranks, ranks)
    signal_number = values.parse_signal(report_signal)
    is_task = is_one_of_several(command, ranks, launcher)
    typed = [
        *([] if ranks is None else ["-np", str(ranks)]),
        *([] if launcher is None else ["--launcher", launcher]),
        *as_typed(context),
    ]
    job = (
        Task(command, None, recording)
        if is_task
        else Job(command, ranks, launcher, recording, typed)
    )
    if dry_run:
        print(shlex.join(job.launch_line()), file=sys.stderr)
    elif isinstance(job, Task):
        job.become_part_of_run(output, replace=replace, strict=strict)
    else:
        ended = job.run(
            output, replace=replace, report_signal=signal_number, meanwhile=_import_for_the_report
        )
        from mpiprof.cli.conclusion import conclude

        status = conclude(*ended, strict=strict)
        with contextlib.suppress(OSError):
            sys.stderr.flush()
        os._exit(status)  # Unloading DuckDB and numpy would take longer than the merge did.


def _import_for_the_report() -> None:
    """While the launcher starts the job, which is mostly waiting."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Else numpy starts one for each core.
    for module in ("mpiprof.launcher.recovery", "mpiprof.cli.conclusion", "elftools.elf.elffile"):
        with contextlib.suppress(Exception):  # The conclusion meets it again, and says so.
            importlib.import_module(module)
