"""The job, from checking what was asked for to the last chunk on disk."""

import contextlib
import dataclasses
import os
import secrets
import socket
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from mpiprof.errors import UsageError
from mpiprof.launcher.aggregator_process import aggregating
from mpiprof.launcher.command_line import RankSettings, command_line
from mpiprof.launcher.installation import find_installation
from mpiprof.launcher.launchers import launcher_command, launchers_by_family
from mpiprof.launcher.output import claim_output
from mpiprof.launcher.program import find_program
from mpiprof.launcher.salvage import salvage
from mpiprof.launcher.supervisor import supervising
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Filters, Limits, Manifest


@dataclass(frozen=True)
class Request:
    command: list[str]
    ranks: int | None
    launcher: str | None
    buffer_bytes: int
    gpu_bind: str | None
    filters: Filters
    limits: Limits


class Job:
    """Making one checks all but the report directory, and changes nothing."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._installation = find_installation(binds_gpus=bool(request.gpu_bind))
        self._program = find_program(request.command)
        launcher = launcher_command(request.launcher, request.ranks, self._program)
        injection = os.environ.get("CUDA_INJECTION64_PATH")
        is_another_tool = injection and Path(injection).name != self._installation.library.name
        self._manifest = Manifest(
            run=secrets.token_hex(8),
            mpiprof_version=version("mpiprof-cuda"),
            command=request.command,
            launcher=launcher,
            ranks_requested=request.ranks if launcher else 1,
            program_links_mpi=self._program.mpi is not None,
            program_links_cuda=self._program.links_cuda,
            host=socket.gethostname(),
            started_unix_ns=time.time_ns(),
            program=str(self._program.path),
            launchers_found=launchers_by_family(self._program),
            other_injection=injection if is_another_tool and not request.limits.no_gpu else None,
            filters=request.filters,
            limits=dataclasses.replace(
                request.limits, no_gpu=request.limits.no_gpu or bool(is_another_tool)
            ),
        )

    def launch_line(self) -> list[str]:
        """For reading: the socket and the spool exist only during a run."""
        return self._command_line(self._agent_settings("SOCKET", "SPOOL"))

    def run(self, output: str | None, *, replace: bool) -> tuple[ReportDirectory, Manifest]:
        """Give the report directory, ready to be merged, and the manifest of the ended job."""
        manifest = self._manifest
        directory = claim_output(output, manifest, replace=replace)
        with supervising() as supervisor, aggregating(manifest.run, directory.journal) as endpoint:
            agent = self._agent_settings(endpoint, str(directory.spool.absolute()))
            try:
                end = supervisor.run(self._command_line(agent))
            except UsageError:
                directory.remove_report()
                raise
            manifest = dataclasses.replace(
                manifest,
                launcher_status=end.status,
                interrupt_signal=end.interrupt_signal,
                interrupt_ns=end.interrupt_unix_ns
                and end.interrupt_unix_ns - manifest.started_unix_ns,
            )
            with contextlib.suppress(OSError):  # It is written again after the merge.
                manifest.write(directory.manifest)
            salvage(agent)
        return directory, manifest

    def _agent_settings(self, endpoint: str, spool: str) -> AgentSettings:
        limits = self._manifest.limits
        return AgentSettings(
            run=self._manifest.run,
            endpoint=endpoint,
            spool=spool,
            alone=not self._manifest.launcher,
            traces_gpu=not limits.no_gpu,
            traced_ranks=limits.ranks,
            most_trace_bytes=limits.max_bytes,
        )

    def _command_line(self, agent: AgentSettings) -> list[str]:
        request, manifest = self._request, self._manifest
        settings = RankSettings(agent, manifest.limits, request.buffer_bytes, request.gpu_bind)
        return command_line(manifest.launcher, self._installation, settings, self._program.command)
