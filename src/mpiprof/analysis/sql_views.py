"""Defining the analysis's views on an open report."""

from importlib.resources import files

from mpiprof.analysis.selection.launches import define_selection
from mpiprof.analysis.selection.parsed import Selection
from mpiprof.store.report import Report

JSON_TABLES = (
    "ranks",
    "gpus",
    "processes",
    "mpi",
    "sites",
    "traffic",
    "kernels",
    "copies",
    "cuda",
    "nvtx",
)


def define_views(report: Report, selection: Selection) -> None:
    report.connection.execute(f"SET VARIABLE no_gpu = {not report.manifest.traces_gpu}")
    _run_script(report, "gpu_time.sql")
    _run_script(report, "selection/ranges.sql")
    define_selection(report, selection)
    _run_script(report, "tables.sql")


def _run_script(report: Report, name: str) -> None:
    report.connection.execute(files("mpiprof.analysis").joinpath(name).read_text("utf-8"))
