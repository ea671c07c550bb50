"""An agent's part when its rank has been quiet for --hang-timeout."""

import contextlib
import os
import signal
import time

from mpiprof.protocol.hang_watch import HangWatch, must_abort
from mpiprof.rank_agent import rank_directory
from mpiprof.rank_agent.notices import Notices
from mpiprof.rank_agent.settings import AgentSettings

_LOOK_FOR_MARK_EVERY_S = 1.0
_TIME_TO_END_S = 5.0


class HangDuty:
    def __init__(
        self, settings: AgentSettings, directory: str, rank: int | None, notices: Notices
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._notices = notices
        self._watch = HangWatch(settings.incoming) if not settings.host and not rank else None
        self._look_at = 0.0
        self._kill_at: float | None = None

    def attend(self, *, is_quiet: bool) -> None:
        if self._watch:
            self._watch.poll(self._notices.say, is_quiet=is_quiet)
        now = time.monotonic()
        if self._kill_at:
            if now > self._kill_at:
                self._signal(rank_directory.keeper_status(self._directory).pid, signal.SIGKILL)
        elif is_quiet and self._settings.aborts_on_hang and now > self._look_at:
            self._look_at = now + _LOOK_FOR_MARK_EVERY_S
            if must_abort(self._settings.incoming):
                self._kill_at = now + _TIME_TO_END_S
                if not self._settings.host:  # Otherwise `mpiprof run` asks the launcher.
                    self._signal(self._notices.keeper, signal.SIGTERM)

    def _signal(self, pid: int, number: int) -> None:
        status = rank_directory.keeper_status(self._directory)
        with contextlib.suppress(OSError):
            if status.pid and not status.end_ns and os.getppid() == self._notices.keeper:
                os.kill(pid, number)
