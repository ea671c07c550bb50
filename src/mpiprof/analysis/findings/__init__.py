"""Whatever failed, or was missed, dropped or estimated: one finding for the job, with its fix."""

from typing import get_args

from mpiprof.analysis.findings import (
    copies,
    counters,
    filters,
    gpu,
    gpu_use,
    hang,
    late,
    launches,
    limits,
    lost,
    missed,
    placement,
    ranks,
)
from mpiprof.analysis.findings.finding import Finding, Severity
from mpiprof.analysis.outcome import Outcome
from mpiprof.analysis.part import WHOLE, Part
from mpiprof.analysis.selection.parsed import Selection
from mpiprof.store.report import Report

__all__ = ["Finding", "find_all"]


def find_all(report: Report, outcome: Outcome, selection: Selection, part: Part) -> list[Finding]:
    """Give the findings, gravest first."""
    found = [
        *(hang.find(report, outcome) if part == WHOLE else ()),
        *lost.find(report, outcome),
        *ranks.find(report, is_whole_run=not part.is_in_time),
        *missed.find(report, outcome),
        *gpu.find(
            report, outcome, filtered=selection.filters.given or report.manifest.counters.given
        ),
        *counters.find(report),
        *filters.find(report, selection),
        *limits.find(report, part),
        *placement.find(report),
        *late.find(report),
        *copies.find(report),
        *gpu_use.find(report),
        *launches.find(report),
    ]
    if part.is_in_time:  # What a part lacks, the run may well have had.
        needless = {"no_kernels_launched", "rank_without_gpu_work"}
        if any(finding.code == "no_kernels_matched" for finding in found):
            needless.add("window_empty")
        found = [finding for finding in found if finding.code not in needless]
    return sorted(found, key=lambda finding: get_args(Severity).index(finding.severity))
