"""How the job ended, and which rank failed first."""

from dataclasses import dataclass
from typing import Literal

from mpiprof.store.report import Report

Status = Literal["complete", "failed", "interrupted", "running"]

# An end within a minute of a request from outside was caused by the launcher, and is never first.
_FIRST_FAILURE = """
SELECT rank, exit_code, signal, abort_ns IS NOT NULL AS aborted, coalesce(abort_ns, end_ns) AS at_ns
FROM stored.ranks
WHERE (aborted OR exit_code != 0 OR signal IS NOT NULL)
    AND NOT coalesce(at_ns - outside_signal_ns BETWEEN 0 AND 60e9, false)
ORDER BY at_ns, rank LIMIT 1
"""


@dataclass(frozen=True)
class Failure:
    rank: int
    exit_code: int | None
    signal: int | None
    aborted: bool
    at_ns: int

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else (self.exit_code or 0) % 256


@dataclass(frozen=True)
class Outcome:
    status: Status
    exit_code: int | None  # None if mpiprof has not seen the job end.
    first_failure: Failure | None = None


def find_outcome(report: Report) -> Outcome:
    manifest = report.manifest
    failure = next((Failure(**row) for row in report.rows(_FIRST_FAILURE)), None)
    if failure and (manifest.interrupt_ns is None or failure.at_ns < manifest.interrupt_ns):
        return Outcome("failed", failure.exit_status, failure)
    if manifest.interrupt_signal:
        return Outcome("interrupted", 128 + manifest.interrupt_signal)
    if manifest.launcher_status is None:
        return Outcome("running" if report.running else "interrupted", None)
    return Outcome("failed" if manifest.launcher_status else "complete", manifest.launcher_status)
