"""The job, from checking what was asked for to the last chunk on disk."""

import contextlib
import dataclasses
import secrets
import socket
import time
from dataclasses import dataclass
from importlib.metadata import version

from mpiprof.errors import UsageError
from mpiprof.launcher.aggregator_process import aggregating
from mpiprof.launcher.command_line import RankSettings, command_line
from mpiprof.launcher.installation import find_installation
from mpiprof.launcher.launchers import launcher_command
from mpiprof.launcher.output import claim_output
from mpiprof.launcher.program import find_program
from mpiprof.launcher.salvage import salvage
from mpiprof.launcher.supervisor import supervising
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest


@dataclass(frozen=True)
class Request:
    command: list[str]
    ranks: int | None
    launcher: str | None
    output: str | None
    replace: bool
    buffer_bytes: int


def run_job(request: Request) -> tuple[ReportDirectory, Manifest]:
    """Give the report directory, ready to be merged, and the manifest of the ended job."""
    installation = find_installation()
    program = find_program(request.command)
    launcher = launcher_command(request.launcher, request.ranks, program)
    manifest = Manifest(
        run=secrets.token_hex(8),
        mpiprof_version=version("mpiprof-cuda"),
        command=request.command,
        launcher=launcher,
        ranks_requested=request.ranks if launcher else 1,
        program_links_mpi=program.mpi is not None,
        program_links_cuda=program.links_cuda,
        host=socket.gethostname(),
        started_unix_ns=time.time_ns(),
    )
    # Last of the checks, so that -f never costs a report for a job that cannot start.
    directory = claim_output(request.output, manifest, replace=request.replace)

    with supervising() as supervisor, aggregating(manifest.run, directory.journal) as endpoint:
        settings = RankSettings(
            manifest.run, endpoint, directory.spool.absolute(), request.buffer_bytes
        )
        try:
            end = supervisor.run(command_line(launcher, installation, settings, program.command))
        except UsageError:
            directory.remove_report()
            raise
        manifest = dataclasses.replace(
            manifest,
            launcher_status=end.status,
            interrupt_signal=end.interrupt_signal,
            interrupt_ns=end.interrupt_unix_ns and end.interrupt_unix_ns - manifest.started_unix_ns,
        )
        with contextlib.suppress(OSError):  # It is written again, with any error, after the merge.
            manifest.write(directory.manifest)
        salvage(manifest.run, directory.spool)
    return directory, manifest
