"""The trace as slices with arrows between them, for a viewer of traces."""

from collections.abc import Iterator
from typing import NamedTuple

from mpiprof.analysis.part import Part
from mpiprof.analysis.scripts import run_script
from mpiprof.analysis.sql_views import define_names
from mpiprof.analysis.waits import batches
from mpiprof.store.report import Report

_ROWS_A_FETCH = 10_000

_MESSAGES = """
INSERT INTO arrows
SELECT nextval('arrow_ids'), sends.rank, 'MPI', sends.thread, sends.start_ns, receives.rank, 'MPI',
    receives.thread, receives.start_ns
FROM sends JOIN receives ON sends.communicator = receives.communicator AND sends.tag = receives.tag
    AND sends.rank = receives.peer AND sends.peer = receives.rank
    AND sends.number = receives.ordinal
WHERE sends.begins AND receives.ends AND sends.rank IN (FROM chosen)
    AND receives.rank IN (FROM chosen)
    AND sends.start_ns BETWEEN {from_ns} AND {to_ns} AND receives.start_ns <= {to_ns}
"""
_LAUNCHES = """
INSERT INTO arrows
SELECT nextval('arrow_ids'), rank, call.track, call.thread, call.start_ns, rank, work.track,
    work.thread, work.start_ns
FROM shown AS call JOIN shown AS work USING (rank, process, link)
WHERE call.track = 'CUDA calls' AND work.track = 'GPU'
"""
_SLICES = """
SELECT rank, process, track, thread, depth, start_ns, duration_ns, coalesce(name, ''), detail,
    coalesce(leaving, []), coalesce(arriving, [])
FROM (FROM shown WHERE rank = $1) LEFT JOIN (
    SELECT from_track AS track, from_thread AS thread, from_ns AS start_ns, list(id) AS leaving
    FROM arrows WHERE from_rank = $1 GROUP BY ALL
) USING (track, thread, start_ns) LEFT JOIN (
    SELECT to_track AS track, to_thread AS thread, to_ns AS start_ns, list(id) AS arriving
    FROM arrows WHERE to_rank = $1 GROUP BY ALL
) USING (track, thread, start_ns)
ORDER BY start_ns, duration_ns DESC
"""


class Slice(NamedTuple):
    rank: int
    process: int
    track: str
    thread: int | None  # Or the stream.
    depth: int  # Or the device.
    start_ns: int
    duration_ns: int
    name: str
    detail: str | None
    leaving: list[int]  # The ids of arrows.
    arriving: list[int]


class Slices:
    def __init__(self, report: Report, part: Part) -> None:
        self._report = report
        define_names(report)
        for script in ("waits/matching", "waits/waiting", "site_names", "timeline"):
            run_script(report, f"{script}.sql")
        from_ns, to_ns = part.bounds_ns
        execute = report.connection.execute
        execute(
            f"""CREATE TEMP TABLE chosen AS SELECT rank FROM stored.ranks WHERE {part.ranks_sql};
            CREATE TEMP TABLE shown AS FROM timeline
            WHERE {part.ranks_sql} AND start_ns <= {to_ns} AND start_ns + duration_ns >= {from_ns};
            CREATE TEMP SEQUENCE arrow_ids;
            CREATE TEMP TABLE arrows (id BIGINT,
                from_rank INTEGER, from_track VARCHAR, from_thread BIGINT, from_ns BIGINT,
                to_rank INTEGER, to_track VARCHAR, to_thread BIGINT, to_ns BIGINT); {_LAUNCHES}"""
        )
        for first, last in batches(report):
            if report.values(f"FROM chosen WHERE rank BETWEEN {first} AND {last}"):
                run_script(report, "waits/envelopes.sql", first=first, last=last)
                execute(_MESSAGES.format(from_ns=from_ns, to_ns=to_ns))
        self.total: int = report.values("SELECT count(*) FROM shown")[0]
        self.hosts: dict[int, str] = {
            row["rank"]: row["host"]
            for row in report.rows("FROM stored.ranks SEMI JOIN shown USING (rank) ORDER BY rank")
        }

    def of_rank(self, rank: int) -> Iterator[Slice]:
        result = self._report.connection.execute(_SLICES, [rank])
        while rows := result.fetchmany(_ROWS_A_FETCH):
            yield from map(Slice._make, rows)
