"""mpiprof as one task of a job that another has launched: it becomes that rank's keeper."""

import dataclasses
import hashlib
import os
import secrets
import signal
from typing import NoReturn

from mpiprof.errors import UsageError
from mpiprof.launcher.command_line import command_line
from mpiprof.launcher.installation import find_installation
from mpiprof.launcher.launch_line import launcher_end
from mpiprof.launcher.output import default_name, join_output
from mpiprof.launcher.plan import plan_for_one_rank
from mpiprof.launcher.request import new_manifest, rank_settings
from mpiprof.launcher.supervisor import environment_as_given
from mpiprof.own_python import module_command
from mpiprof.rank_agent.identity import launch_name, rank_and_size
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.saying import say
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Recording


def is_one_of_several(command: list[str], ranks: int | None, launcher: str | None) -> bool:
    """Whether `mpiprof run` stands where ncu would: after the launcher, once for each rank."""
    rank, size = rank_and_size(os.environ)
    is_shell = "SLURM_PTY_PORT" in os.environ
    launches = launcher is not None or launcher_end(command) or ranks not in (None, size)
    return rank is not None and size != 1 and not is_shell and not launches


class Task:
    """Making one checks all but the report directory, and changes nothing."""

    def __init__(self, command: list[str], run_name: str | None, recording: Recording) -> None:
        self._recording = recording
        self._installation = find_installation(binds_gpus=bool(recording.gpu_bind))
        self._plan = plan_for_one_rank(command, self._installation)
        self._rank, size = rank_and_size(os.environ)
        name = run_name or launch_name(os.environ)
        if not name and self._rank is not None and size != 1:
            raise UsageError(
                "This launcher does not tell its ranks which job they belong to: "
                "use `mpiprof rank --run-id NAME`, with a new name for each run."
            )
        self._is_alone = not name
        run = hashlib.sha256(os.fsencode(name)).hexdigest()[:16] if name else secrets.token_hex(8)
        self._manifest = dataclasses.replace(
            new_manifest(run, self._plan, recording, self._installation),
            run_name=name,
            per_rank=True,
            ranks_requested=1 if self._is_alone else size,
        )

    def launch_line(self, incoming: str = "REPORT/incoming", *epilogue: str) -> list[str]:
        agent = AgentSettings(
            self._manifest.run, incoming, alone=self._is_alone, last_one_concludes=bool(epilogue)
        )
        settings = rank_settings(self._manifest, self._recording, agent, list(epilogue))
        return command_line(self._plan, self._installation, settings)

    def become_rank(self, output: str) -> NoReturn:
        self._become_keeper(join_output(output, self._manifest, self._rank, replace=False))

    def become_part_of_run(self, output: str | None, *, replace: bool, strict: bool) -> NoReturn:
        """The rank that ends last merges the report, and prints the summary."""
        output = default_name(self._manifest) if output is None else output
        directory = join_output(output, self._manifest, self._rank, replace=replace)
        if self._rank == 0:
            say(
                f"All ranks write to {directory.path}; if the job is killed, "
                "`mpiprof report` finishes it."
            )
        merge = [*module_command("mpiprof"), "merge", "--alone", *["--strict"] * strict]
        self._become_keeper(directory, *merge, str(directory.path.absolute()))

    def _become_keeper(self, directory: ReportDirectory, *epilogue: str) -> NoReturn:
        line = self.launch_line(str(directory.incoming.absolute()), *epilogue)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(line[0], line, environment_as_given())
