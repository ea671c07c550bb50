"""mpiprof report"""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

import typer

from mpiprof.cli import options
from mpiprof.errors import UsageError


def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The report directory.")],
    format: Annotated[
        options.Format, typer.Option(help="The summary, or every table.")
    ] = options.Format.TEXT,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only this table, such as ranks, processes or kernels."),
    ] = None,
    kernel_name: options.KernelName = None,
    kernel_regex: options.KernelRegex = None,
    kernel_name_base: options.KernelNameBase = None,
    launch_skip: options.LaunchSkip = None,
    launch_count: options.LaunchCount = None,
    nvtx_include: options.NvtxInclude = None,
    nvtx_exclude: options.NvtxExclude = None,
    _nvtx: options.Nvtx = False,
) -> None:
    """Print a report, on any machine.

    Each filter option that is given takes the place of the run's own.

    Example: mpiprof report nek5000-4711.mpiprof -k regex:axhelm
    """
    from mpiprof.aggregator.finishing import open_report
    from mpiprof.analysis.sql_views import JSON_TABLES
    from mpiprof.analysis.summary import analyse, summarise
    from mpiprof.merger.merging import finish_if_due
    from mpiprof.views.json_report import write_document, write_json
    from mpiprof.views.table import print_table
    from mpiprof.views.terminal import print_summary

    if table is not None and table not in JSON_TABLES:
        raise UsageError(f"There is no table {table}: give one of {', '.join(JSON_TABLES)}.")
    changes = options.filter_changes(
        kernel_name,
        kernel_regex,
        kernel_name_base,
        launch_skip,
        launch_count,
        nvtx_include,
        nvtx_exclude,
    )
    as_json = format is options.Format.JSON
    finish_if_due(directory)
    with open_report(directory) as opened:
        analysis = analyse(opened, dataclasses.replace(opened.manifest.filters, **changes))
        if table:
            (write_document if as_json else print_table)(opened.rows(f"FROM {table}"), sys.stdout)
        elif as_json:
            write_json(analysis, sys.stdout)
        else:
            print_summary(summarise(analysis), str(directory), sys.stdout)
