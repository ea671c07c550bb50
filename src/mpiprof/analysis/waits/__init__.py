"""Who made whom wait. docs/waits.md explains the rules; the SQL beside this file applies them."""

import contextlib
from collections.abc import Iterator

from mpiprof.analysis.scripts import run_script
from mpiprof.store.report import Report

EVENTS_A_BATCH = 4_000_000
MOST_TRACED_WAITS = 500_000
_SLICES_TRACED = 16


def match_operations(report: Report) -> None:
    """Fill the table `dependencies`. It needs the whole trace, even to report on a part."""
    run_script(report, "waits/matching.sql")
    if report.values("SELECT count(*) > 1 FROM mpi_processes")[0]:
        with _in_any_order(report):
            run_script(report, "waits/collectives.sql")
            for first, last in batches(report):
                run_script(report, "waits/envelopes.sql", first=first, last=last)
                run_script(report, "waits/messages.sql", first=first, last=last)


def find_waits(report: Report) -> None:
    run_script(report, "waits/waiting.sql")
    (size,) = report.rows(
        """SELECT (SELECT count(*) FROM dependencies) AS waits,
            (SELECT max(end_ns) - min(start_ns) FROM stored.ranks) AS span_ns,
            (SELECT coalesce(sum(total_ns), 0) FROM stored.mpi_totals) AS total_ns"""
    )
    if not size["waits"]:
        return
    # Of a very long run, chains are followed for the longest waits and in evenly spaced slices.
    stride = -(-size["waits"] // MOST_TRACED_WAITS)
    sampling = {
        "stride": stride,
        "slice_ns": size["span_ns"] // (_SLICES_TRACED * stride) + 1,
        "long_ns": size["total_ns"] // (MOST_TRACED_WAITS // 4) + 1,
    }
    with _in_any_order(report):
        for first, last in batches(report):
            run_script(report, "waits/calls.sql", first=first, last=last, **sampling)
    run_script(report, "waits/lateness.sql")
    (ranks,) = report.values("SELECT count(*) FROM stored.ranks")
    for _ in range(ranks.bit_length()):
        if not report.values("FROM chains WHERE root IS NULL LIMIT 1"):
            break
        run_script(report, "waits/jump.sql")
    run_script(report, "waits/blame.sql", ranks=ranks)


@contextlib.contextmanager
def _in_any_order(report: Report) -> Iterator[None]:
    """Keeping the order of rows takes a tenth of the time."""
    report.connection.execute("SET preserve_insertion_order = false")
    yield
    report.connection.execute("RESET preserve_insertion_order")


def batches(report: Report) -> Iterator[tuple[int, int]]:
    """Give the first and last rank of each, so that memory stays bounded."""
    for row in report.rows(
        f"""SELECT min(rank) AS first, max(rank) AS last FROM (
            SELECT rank, sum(events) OVER (ORDER BY rank) // {EVENTS_A_BATCH} AS batch
            FROM mpi_processes
        ) GROUP BY batch ORDER BY batch"""
    ):
        yield row["first"], row["last"]
