"""Defining the analysis's views on an open report."""

from mpiprof.analysis.optix import split_optix_launches
from mpiprof.analysis.scripts import run_script
from mpiprof.analysis.selection.launches import define_selection
from mpiprof.analysis.selection.parsed import Selection
from mpiprof.analysis.waits import find_waits, match_operations
from mpiprof.store.report import Report
from mpiprof.counters.sets import SETS
from mpiprof.store.sql_text import quoted

JSON_TABLES = (
    "ranks",
    "gpus",
    "processes",
    "mpi",
    "sites",
    "traffic",
    "waits",
    "kernels",
    "roofline",
    "counters",
    "copies",
    "cuda",
    "nvtx",
    "openacc",
)


def define_views(report: Report, selection: Selection) -> None:
    counters = report.manifest.counters
    for name, value in (
        ("no_gpu", not report.manifest.traces_gpu),
        ("reads_counters", counters.given),
        ("has_window", report.manifest.limits.has_window),
        ("has_set", bool(counters.set)),
    ):
        report.connection.execute(f"SET VARIABLE {name} = {value}")
    split_optix_launches(report)
    match_operations(report)
    find_waits(report)
    _define_metric_roles(report)
    run_script(report, "gpu_time.sql")
    run_script(report, "launches.sql")
    run_script(report, "counters.sql")
    run_script(report, "selection/ranges.sql")
    define_selection(report, selection)
    run_script(report, "tables.sql")
    run_script(report, "activities.sql")


def _define_metric_roles(report: Report) -> None:
    rows = (
        f"({quoted(name)}, {quoted(metric.role)}, {quoted(metric.subject or '')}, {metric.weight})"
        for metric in SETS["full"]
        if metric.role
        for name in metric.names
    )
    report.connection.execute(
        f"CREATE VIEW metric_roles (metric, role, subject, weight) AS VALUES {', '.join(rows)}"
    )


