"""The job, from checking what was asked for to the last chunk on disk."""

import contextlib
import dataclasses
import os
import secrets
import time
from collections.abc import Callable

from mpiprof.errors import UsageError
from mpiprof.launcher import slurm
from mpiprof.launcher.aggregator_process import Aggregator, aggregating
from mpiprof.launcher.command_line import command_line
from mpiprof.launcher.installation import find_installation
from mpiprof.launcher.output import claim_output
from mpiprof.launcher.plan import make_plan
from mpiprof.launcher.request import new_manifest, rank_settings
from mpiprof.launcher.supervisor import LauncherEnd, Notice, supervising
from mpiprof.own_python import module_command
from mpiprof.rank_agent.identity import clock_name
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest, Recording

_PATIENCE_FOR_AGENTS_S = 30
_PATIENCE_FOR_OTHER_HOSTS_S = 1.5


class Job:
    """Making one checks all but the report directory, and changes nothing."""

    def __init__(
        self,
        command: list[str],
        ranks: int | None,
        launcher: str | None,
        recording: Recording,
        options: list[str],
    ) -> None:
        """`options` are as they were typed, for a line that repeats the run."""
        self._recording = recording
        self._installation = find_installation(binds_gpus=bool(recording.gpu_bind))
        self._plan = make_plan(command, ranks, launcher, self._installation)
        run = secrets.token_hex(8)
        self._manifest = dataclasses.replace(
            new_manifest(run, self._plan, recording, self._installation),
            clock=clock_name(),
            run_arguments=[*options, "--", *command],
            started_ns=time.monotonic_ns(),
        )

    def launch_line(self) -> list[str]:
        """For reading: the socket and the report directory exist only during a run."""
        return self._command_line(self._agent_settings("REPORT/incoming", Aggregator("SOCKET")))

    def run(
        self,
        output: str | None,
        *,
        replace: bool,
        report_signal: int | None,
        meanwhile: Callable[[], object],
    ) -> tuple[ReportDirectory, Manifest]:
        """Give the report directory, ready to be merged, and the manifest of the ended job."""
        plan = self._plan
        directory = claim_output(output, self._manifest, replace=replace)
        origin = directory.origin
        merge_so_far = [*module_command("mpiprof"), "merge", "--so-far", "--"]
        notice = Notice(report_signal, [*merge_so_far, str(directory.path)])
        with (
            supervising(notice) as supervisor,
            aggregating(
                self._manifest.run,
                directory.journal,
                over_tcp=plan.may_span_hosts,
                announces=not plan.ends_on_failure,
                hang_timeout_ns=self._recording.hangs.timeout_ns,
            ) as aggregator,
        ):
            agent = self._agent_settings(str(directory.incoming.absolute()), aggregator)
            try:
                end = supervisor.run(
                    self._command_line(agent), aggregator.agents_variables, meanwhile
                )
            except UsageError:
                directory.remove_report()
                raise
            manifest = dataclasses.replace(self._ended(end), origin=origin)
            with contextlib.suppress(OSError):  # It is written again after the merge.
                directory.reserve.unlink(missing_ok=True)
                manifest.write(directory.manifest)

            is_spread = plan.may_span_hosts and not aggregator.has_heard_all_finish()
            # Slurm starts no step in an allocation that it is ending.
            by_srun = is_spread and slurm.in_allocation() and not manifest.scheduler_reason
            from mpiprof.launcher.recovery import recover  # ZeroMQ would hold up the launch.

            recover(
                agent,
                aggregator.agents_variables,
                patience_s=_PATIENCE_FOR_AGENTS_S,
                other_nodes=by_srun,
            )
            if is_spread and not by_srun and end.status:
                aggregator.has_heard_all_finish(_PATIENCE_FOR_OTHER_HOSTS_S)
        return directory, manifest

    def _ended(self, end: LauncherEnd) -> Manifest:
        was_stopped = end.status or end.interrupt_signal
        return dataclasses.replace(
            self._manifest,
            launcher_status=end.status,
            interrupt_signal=end.interrupt_signal,
            interrupt_ns=end.interrupt_unix_ns
            and end.interrupt_unix_ns - self._manifest.started_unix_ns,
            scheduler_reason=slurm.why_job_ends()
            if was_stopped and slurm.in_allocation()
            else None,
        )

    def _agent_settings(self, incoming: str, aggregator: Aggregator) -> AgentSettings:
        return AgentSettings(
            run=self._manifest.run,
            incoming=incoming,
            host=os.uname().nodename,
            socket=aggregator.socket,
            addresses=aggregator.addresses,
            clock=self._manifest.clock,
            alone=not self._plan.launcher,
        )

    def _command_line(self, agent: AgentSettings) -> list[str]:
        settings = rank_settings(self._manifest, self._recording, agent, epilogue=[])
        return command_line(self._plan, self._installation, settings)
