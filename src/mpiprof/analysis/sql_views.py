"""Defining the analysis's views on an open report."""

from importlib.resources import files

from mpiprof.analysis.optix import split_optix_launches
from mpiprof.analysis.selection.launches import define_selection
from mpiprof.analysis.selection.parsed import Selection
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
        ("has_set", bool(counters.set)),
    ):
        report.connection.execute(f"SET VARIABLE {name} = {value}")
    split_optix_launches(report)
    _define_metric_roles(report)
    _run_script(report, "gpu_time.sql")
    _run_script(report, "launches.sql")
    _run_script(report, "counters.sql")
    _run_script(report, "selection/ranges.sql")
    define_selection(report, selection)
    _run_script(report, "tables.sql")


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


def _run_script(report: Report, name: str) -> None:
    report.connection.execute(files("mpiprof.analysis").joinpath(name).read_text("utf-8"))
