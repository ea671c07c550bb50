"""mpiprof report"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The report directory.")],
    format: Annotated[Format, typer.Option(help="The summary, or every table.")] = Format.TEXT,
) -> None:
    """Print a report. This needs no MPI, GPU or native library.

    Example: mpiprof report nek5000-4711.mpiprof --format json
    """
    from mpiprof.aggregator.finishing import open_report
    from mpiprof.analysis.summary import analyse, summarise
    from mpiprof.views.json_report import write_json
    from mpiprof.views.terminal import print_summary

    with open_report(directory) as opened:
        analysis = analyse(opened)
        if format is Format.JSON:
            write_json(analysis, sys.stdout)
        else:
            print_summary(summarise(analysis), str(directory), sys.stdout)
