"""Defining the analysis's views on an open report."""

import dataclasses

from mpiprof.analysis.kernel_labels import make_labels_distinct
from mpiprof.analysis.optix import split_optix_launches
from mpiprof.analysis.part import Part, restrict_in_time, restrict_to_ranks
from mpiprof.analysis.range_names import OPERATION_MACRO
from mpiprof.analysis.scripts import run_script
from mpiprof.analysis.selection.launches import define_selection
from mpiprof.analysis.selection.parsed import Selection
from mpiprof.analysis.waits import find_waits, match_operations
from mpiprof.counters.sets import SETS
from mpiprof.store.report import Report
from mpiprof.store.sql_text import quoted


def define_views(report: Report, selection: Selection, part: Part) -> None:
    counters = report.manifest.counters
    for name, value in (
        ("no_gpu", not report.manifest.traces_gpu),
        ("reads_counters", counters.given),
        ("counters_only", counters.only),
        ("has_window", report.manifest.limits.has_window),
        ("has_set", bool(counters.set)),
    ):
        report.connection.execute(f"SET VARIABLE {name} = {value}")
    define_names(report)
    run_script(report, "selection/ranges.sql")
    if selection.filters.given:  # A filter's fix may lie outside the part.
        for table in ("kernel_totals", "nvtx_totals"):
            report.connection.execute(f"CREATE TEMP TABLE whole_{table} AS FROM stored.{table}")
    match_operations(report)
    restrict_in_time(report, part)
    find_waits(report)
    restrict_to_ranks(report, part)
    _define_metric_roles(report)
    _define_earlier_kernels(report)
    run_script(report, "gpu_time.sql")
    run_script(report, "launches.sql")
    run_script(report, "counters.sql")
    run_script(report, "kernel_times.sql")
    define_selection(report, selection)
    run_script(report, "site_names.sql")
    for subject in ("mpi", "gpu", "ranks", "gpu_breakdown"):
        run_script(report, f"tables/{subject}.sql")
    run_script(report, "activities.sql")


def define_names(report: Report) -> None:
    """Name ranges and kernels as every reader shows them."""
    report.connection.execute(OPERATION_MACRO)
    split_optix_launches(report)
    make_labels_distinct(report)


def _define_earlier_kernels(report: Report) -> None:
    execute = report.connection.execute
    execute(
        "CREATE TEMP TABLE earlier_kernels "
        "(mangled VARCHAR, share DOUBLE, shape INTEGER[], usual_ns BIGINT[])"
    )
    for kernel in report.manifest.counters.hot_kernels:
        execute("INSERT INTO earlier_kernels VALUES (?, ?, ?, ?)", dataclasses.astuple(kernel))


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


def has_kernels(report: Report) -> bool:
    """Even with no rows, the queries about kernels take time to plan."""
    return bool(report.values("SELECT 1 FROM stored.kernel_totals LIMIT 1"))
