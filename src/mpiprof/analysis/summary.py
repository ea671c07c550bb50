"""The job in a few rows, however many ranks it had."""

import dataclasses
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mpiprof.analysis.findings import Finding, find_all
from mpiprof.analysis.outcome import Status, find_outcome
from mpiprof.analysis.part import WHOLE, Part
from mpiprof.analysis.selection.parsed import Selection
from mpiprof.analysis.sql_views import define_views, has_kernels
from mpiprof.analysis.wording import name_copies
from mpiprof.store.manifest import Filters
from mpiprof.store.report import Report

MOST_ROWS = 200

_RUN = """
SELECT count(*) AS ranks_expected, count(DISTINCT host) AS hosts,
    if(getvariable('has_gaps'), (SELECT max(wall_ns) FROM ranks), max(end_ns) - min(start_ns))
        AS wall_ns,
    (SELECT coalesce(sum(events), 0) FROM stored.processes) AS events,
    (SELECT coalesce(sum(events_dropped), 0) FROM stored.processes) AS events_dropped,
    (FROM counters_coverage) AS counters_coverage,
    (SELECT share FROM wait_coverage) AS waits_coverage,
    (SELECT overhead_ns FROM overhead) AS overhead_ns
FROM stored.ranks
"""

# Spreads a query's rows over some ranks. A rank with no row for a key spent no time on it.
_SPREAD = """
WITH given AS (
    {rows} UNION ALL BY NAME
    SELECT 0 AS count, 0 AS bytes, 0 AS mean_ns, 0 AS longest_ns, 0 AS gpu_ns, 0 AS bytes_per_s
    WHERE false
), spread_over AS (SELECT count(DISTINCT rank) AS ranks FROM {ranks})
SELECT any_value(name) AS name, sum(count) AS count, sum(bytes) AS bytes,
    CASE WHEN count(*) < ranks THEN 0 ELSE min(total_ns) END AS min_ns,
    sum(total_ns) / ranks AS mean_ns, max(total_ns) AS max_ns,
    first(rank ORDER BY total_ns DESC, rank) AS max_rank,
    weighted_avg(given.mean_ns, count) AS mean_launch_ns,
    if(count(longest_ns) = count(given.mean_ns), max(longest_ns), NULL) AS longest_launch_ns,
    if(count(gpu_ns) = count(*), sum(gpu_ns) / ranks, NULL) AS gpu_ns,
    weighted_avg(bytes_per_s, total_ns) AS bytes_per_s
FROM given, spread_over WHERE total_ns IS NOT NULL
-- A short range can launch much work.
GROUP BY key, ranks ORDER BY greatest(sum(total_ns), sum(given.gpu_ns)) DESC, key LIMIT {top}
"""
_REPORTING_RANKS = "stored.ranks WHERE data != 'missing'"
_TIME = """
SELECT rank, unnest(['wall', 'mpi', 'wait', 'gpu', 'other']) AS key, key AS name,
    unnest([wall_ns, mpi_ns, wait_ns, gpu_ns, other_ns]) AS total_ns
FROM ranks
"""
_GPU_TIME = """
SELECT rank, kind || ' ' || coalesce(memory, '') AS key, key AS name, count, bytes, total_ns,
    bytes_per_s
FROM gpu_breakdown
"""
_MPI = """
SELECT rank, function AS key, function AS name, calls AS count, bytes_sent AS bytes, total_ns
FROM mpi
"""
_KERNELS = """
SELECT rank, mangled AS key, coalesce(label, '') AS name, launches AS count, total_ns, mean_ns,
    longest_ns
FROM kernel_times LEFT JOIN stored.kernel_names USING (kernel)
"""
_SELECTED = """
SELECT rank, mangled AS key, label AS name, selected AS count, selected_ns AS total_ns,
    if(selected = launches, mean_ns, if(untimed + measured = 0, selected_ns / selected, NULL))
        AS mean_ns,
    if(selected = launches, longest_ns, NULL) AS longest_ns
FROM kernels WHERE selected > 0
"""
_CUDA_CALLS = "SELECT rank, function AS key, function AS name, calls AS count, total_ns FROM cuda"
_RANGES = """
SELECT rank, concat(domain || '@', name) AS key, key AS name, count, total_ns, gpu_ns FROM nvtx
"""

# Each kernel as on the rank where it took longest, of those that measured it.
_SPEED_OF_LIGHT = f"""
SELECT label, sm_percent, memory_percent, intensity, roof_percent, bound, advice, counters_shared,
    counters_note
FROM kernels WHERE coalesce(selected, 1) > 0
QUALIFY row_number() OVER (
    PARTITION BY mangled ORDER BY bound IS NULL, memory_percent IS NULL, total_ns DESC, rank) = 1
ORDER BY sum(total_ns) OVER (PARTITION BY mangled) DESC, mangled LIMIT {MOST_ROWS}
"""
_DOING_NOW = """
SELECT CASE WHEN "end" != 'lost' THEN 'ended' WHEN wall_ns IS NULL THEN 'not heard from'
    ELSE coalesce('in ' || open_calls[1].function, 'outside MPI') END AS doing, list(rank) AS ranks
FROM ranks GROUP BY doing ORDER BY count(*) DESC, doing
"""


@dataclass(frozen=True)
class Run:
    command: str
    status: Status
    exit_code: int | None
    ranks_expected: int
    hosts: int
    wall_ns: int | None
    events: int
    events_dropped: int
    counters_coverage: float | None
    sync: bool
    counters_only: bool
    part: str | None
    overhead_ns: int | None
    waits_coverage: float | None
    load_balance: float | None
    communication_efficiency: float | None
    parallel_efficiency: float | None
    hidden_mpi_share: float | None


@dataclass(frozen=True)
class Spread:
    """A time over the ranks. The count and the bytes are the whole job's."""

    name: str
    count: int | None
    bytes: int | None
    min_ns: int
    mean_ns: float
    max_ns: int
    max_rank: int
    mean_launch_ns: float | None
    longest_launch_ns: int | None
    gpu_ns: float | None  # Of the work that a range launched, on the mean rank.
    bytes_per_s: float | None


@dataclass(frozen=True)
class Analysis:
    """A report with its views defined, and what every form of it starts with."""

    report: Report
    run: Run
    filters: Filters
    findings: list[Finding]

    @cached_property
    def summary(self) -> "Summary":
        return _summarise(self)


@dataclass(frozen=True)
class Summary:
    run: Run
    findings: list[Finding]
    time: dict[str, Spread]  # wall, mpi, wait, gpu and other, each where it was measured.
    gpu_time: list[Spread]  # Over the ranks with GPU work. Idle time is last.
    mpi: list[Spread]
    ranges: list[Spread]
    cuda_calls: list[Spread]
    kernels: list[Spread]
    only_selected: bool  # Whether `kernels` holds just the launches that the filters selected.
    processes: int
    speed_of_light: list[dict[str, Any]]
    doing_now: dict[str, list[int]]  # While the job runs: the ranks in each call.

    def share_of_wall(self, spread: Spread) -> float:
        wall = self.time.get("wall")
        return spread.mean_ns / wall.mean_ns if wall and wall.mean_ns else 0.0


def analyse(report: Report, filters: Filters | None = None, part: Part = WHOLE) -> Analysis:
    """With no filters, the run's own apply."""
    selection = Selection.parse(filters or report.manifest.filters)
    outcome = find_outcome(report)
    define_views(report, selection, part)
    run = Run(
        command=shlex.join(report.manifest.command),
        status=outcome.status,
        exit_code=outcome.exit_code,
        sync=report.manifest.sync,
        counters_only=report.manifest.counters.only,
        part=part.description,
        **report.rows(f"FROM ({_RUN}), efficiency")[0],
    )
    return Analysis(report, run, selection.filters, find_all(report, outcome, selection, part))


def _summarise(analysis: Analysis) -> Summary:
    report = analysis.report

    def spreads(rows: str, ranks: str = _REPORTING_RANKS) -> list[Spread]:
        query = _SPREAD.format(rows=rows, ranks=ranks, top=MOST_ROWS)
        return [Spread(**row) for row in report.rows(query)]

    def has(table: str) -> bool:
        """Even with no rows, a query takes time to plan."""
        return bool(report.values(f"SELECT 1 FROM {table} LIMIT 1"))

    selected = spreads(_SELECTED) if analysis.filters.given else []
    (processes,) = report.values("SELECT count(DISTINCT (rank, pid)) FROM processes")
    gpu_time = spreads(_GPU_TIME, "gpu_totals") if has("gpu_totals") else []
    now = report.rows(_DOING_NOW) if report.running else []
    return Summary(
        run=analysis.run,
        findings=analysis.findings,
        time={spread.name: spread for spread in spreads(_TIME)},
        gpu_time=sorted(map(_in_words, gpu_time), key=lambda spread: spread.name == "idle"),
        mpi=spreads(_MPI),
        ranges=spreads(_RANGES) if has("stored.nvtx_totals") else [],
        cuda_calls=spreads(_CUDA_CALLS) if has("stored.cuda_call_totals") else [],
        kernels=selected or (spreads(_KERNELS) if has_kernels(report) else []),
        only_selected=bool(selected),
        processes=processes,
        speed_of_light=report.rows(_SPEED_OF_LIGHT) if has("believed WHERE gap IS NULL") else [],
        doing_now={row["doing"]: row["ranks"] for row in now},
    )


def _in_words(work: Spread) -> Spread:
    kind, _, memory = work.name.partition(" ")
    name = {"kernel": "kernels", "idle": "idle"}.get(kind) or name_copies(kind, memory)
    return dataclasses.replace(work, name=name)
