"""Defining the analysis's views on an open report."""

from importlib.resources import files

from mpiprof.store.report import Report

_SCRIPTS = ("gpu_time.sql", "tables.sql")


def define_views(report: Report) -> None:
    for script in _SCRIPTS:
        report.connection.execute(files("mpiprof.analysis").joinpath(script).read_text("utf-8"))
