"""What the trace lacks, in words, for those who get the trace without the findings."""

from mpiprof.analysis.wording import name_ranks, seconds
from mpiprof.store.report import Report

_BY_RANK = {
    "truncated_ns IS NOT NULL AND traced": "that of {ranks} is cut short by --max-size at {cut}",
    "rank IN (SELECT rank FROM stored.processes WHERE events_dropped > 0)": "events of {ranks} "
    "were dropped",
    "traced IS false": "--ranks left out {ranks}",
    "data = 'missing'": "no data came from {ranks}",
    "data = 'snapshot'": "the data of {ranks} stops before the end",
    "rank IN (SELECT rank FROM stored.processes WHERE NOT recorded)": "a process of {ranks} was "
    "not recorded",
}


def gaps_in_trace(report: Report, ranks_sql: str) -> list[str]:
    gaps = []
    for condition, phrase in _BY_RANK.items():
        for row in report.rows(
            f"""SELECT list(rank) AS ranks, coalesce(min(truncated_ns), 0) AS cut_ns
            FROM stored.ranks WHERE ({condition}) AND {ranks_sql} HAVING count(*) > 0"""
        ):
            gaps.append(phrase.format(ranks=name_ranks(row["ranks"]), cut=seconds(row["cut_ns"])))
    if report.manifest.limits.has_window:
        gaps.append("it has only the window of --delay, --duration or --capture-range")
    if report.manifest.counters.only:
        gaps.append("--counters-only traced no GPU work")
    return [*gaps, *["some of the data is damaged"] * bool(report.damage)]
