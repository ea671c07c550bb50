"""Reporting on a part of a run. The stored tables are narrowed, and all else follows from them."""

from dataclasses import dataclass

from mpiprof.analysis.scripts import run_script
from mpiprof.analysis.selection.nvtx import parse_expression
from mpiprof.analysis.selection.ranges import RangeSelector
from mpiprof.protocol import rank_list
from mpiprof.store.report import Report
from mpiprof.store.schema import TABLES

FOR_EVER_NS = 2**62


@dataclass(frozen=True)
class Part:
    time_ns: tuple[int, int | None] | None = None
    ranges: tuple[str, ...] = ()  # As for --nvtx-include.
    ranks: str | None = None

    @property
    def is_in_time(self) -> bool:
        return bool(self.time_ns or self.ranges)

    @property
    def bounds_ns(self) -> tuple[int, int]:
        from_ns, to_ns = self.time_ns or (-FOR_EVER_NS, None)
        return from_ns, FOR_EVER_NS if to_ns is None else to_ns

    @property
    def ranks_sql(self) -> str:
        if self.ranks is None:
            return "true"
        spans = rank_list.parse(self.ranks) if self.ranks else []
        tests = (f"rank BETWEEN {span[0]} AND {span[-1]}" for span in spans)
        return f"({' OR '.join(tests) or 'false'})"

    @property
    def description(self) -> str | None:
        words = [f"inside {' or '.join(self.ranges)}"] if self.ranges else []
        if self.time_ns:
            from_ns, to_ns = self.time_ns
            words.append(f"from {from_ns / 1e9:g} s" + (f" to {to_ns / 1e9:g} s" if to_ns else ""))
        words += [] if self.ranks is None else [f"ranks {self.ranks}"]
        return ", ".join(words) or None


WHOLE = Part()

_CLIPPED = """
SELECT events.* REPLACE (
    greatest(start_ns, from_ns) AS start_ns,
    CASE WHEN duration_ns IS NOT NULL
         THEN least(start_ns + duration_ns, to_ns) - greatest(start_ns, from_ns) END AS duration_ns
    {more})
FROM {{}} AS events {kind} JOIN windows
    ON events.rank = windows.rank AND start_ns + coalesce(duration_ns, 0) >= from_ns
WHERE start_ns < to_ns
"""
_SHARE = (
    "(least(start_ns + duration_ns, to_ns) - greatest(start_ns, from_ns) + 1) / (duration_ns + 1)"
)
_POLLS = f", ceil(calls * {_SHARE})::BIGINT AS calls, (inside_ns * {_SHARE})::BIGINT AS inside_ns"
_HOST_TABLES = ("mpi_events", "mpi_polls", "cuda_calls", "openacc_regions", "counter_passes")
_GPU_TABLES = ("kernel_launches", "gpu_copies")
_LAUNCHED_INSIDE = "FROM {} SEMI JOIN stored.cuda_calls USING (rank, process, correlation)"
_RECOUNTED = ("mpi", "peer", "kernel", "copy", "cuda_call", "nvtx", "openacc")


def restrict_in_time(report: Report, part: Part) -> None:
    """Also define `walls`, each rank's time in the part."""
    execute = report.connection.execute
    execute(f"SET VARIABLE has_gaps = {bool(part.ranges)}")
    if not part.is_in_time:
        execute("CREATE VIEW walls AS SELECT rank, end_ns - start_ns AS wall_ns FROM stored.ranks")
        return
    from_ns, to_ns = part.bounds_ns
    execute(
        f"""CREATE TEMP TABLE windows AS
        SELECT *, sum(to_ns - from_ns) OVER (PARTITION BY rank ORDER BY from_ns) - (to_ns - from_ns)
            AS before_ns
        FROM (SELECT rank, greatest(start_ns, {from_ns}) AS from_ns, least(end_ns, {to_ns}) AS to_ns
              FROM ({_stretches(report, part)}))
        WHERE from_ns < to_ns AND rank IN (SELECT rank FROM stored.ranks WHERE traced)"""
    )
    kind = "ASOF" if part.ranges else ""  # One window for each rank needs no sorting.
    for table in _HOST_TABLES + _GPU_TABLES:
        clipped = _CLIPPED.format(kind=kind, more=_POLLS * (table == "mpi_polls"))
        # A range holds the work launched inside it, whenever that ran.
        by_launch = table in _GPU_TABLES and (part.ranges or report.manifest.counters.only)
        query = _LAUNCHED_INSIDE if by_launch else clipped
        report.redefine(table, query, is_costly=bool(part.ranges))
    run_script(report, "part.sql")
    for name in _RECOUNTED:
        report.redefine(f"{name}_totals", f"FROM part_{name}_totals")
    report.redefine("nvtx_ranges", "SELECT * EXCLUDE (inside_ns) FROM part_ranges")
    report.redefine("open_calls", "FROM {} WHERE false")
    report.redefine(
        "ranks",
        """SELECT ranks.* REPLACE (coalesce(from_ns, start_ns) AS start_ns,
            coalesce(to_ns, start_ns) AS end_ns)
        FROM {} AS ranks LEFT JOIN walls USING (rank) WHERE traced IS NOT false""",
    )


def restrict_to_ranks(report: Report, part: Part) -> None:
    """After the waits have been found, since their chains run through other ranks."""
    if part.ranks is None:
        return
    for table, columns in TABLES.items():
        if "rank" in columns:
            report.redefine(table, f"FROM {{}} WHERE {part.ranks_sql}")
    for table in ("blame", "direct_waits", "polling_loops"):
        report.connection.execute(f"DELETE FROM {table} WHERE NOT {part.ranks_sql}")


def _stretches(report: Report, part: Part) -> str:
    """Give a query for each rank's disjoint stretches in which any of the expressions holds."""
    if not part.ranges:
        return "SELECT rank, start_ns, end_ns FROM stored.ranks WHERE start_ns IS NOT NULL"
    selector = RangeSelector(report)
    edges: list[str] = []
    expressions = []
    for text in part.ranges:
        tests = []
        for path in parse_expression(text, "--nvtx-include"):
            tests.append(f"sum(sign * (path = {len(edges)})::INTEGER) OVER so_far > 0")
            edges.append(
                f"""SELECT rank, {len(edges)} AS path, unnest([start_ns, end_ns]) AS at_ns,
                unnest([1, -1]) AS sign FROM {selector.ranges_of(path)}"""
            )
        expressions.append(" AND ".join(tests))
    return f"""
    WITH states AS (
        SELECT DISTINCT rank, at_ns, {" OR ".join(expressions)} AS holds
        FROM ({" UNION ALL ".join(edges)}) WINDOW so_far AS (PARTITION BY rank ORDER BY at_ns)
    ), changes AS (
        FROM states QUALIFY holds != lag(holds, 1, false) OVER (PARTITION BY rank ORDER BY at_ns)
    )
    SELECT rank, at_ns AS start_ns, lead(at_ns) OVER (PARTITION BY rank ORDER BY at_ns) AS end_ns
    FROM changes QUALIFY holds"""
