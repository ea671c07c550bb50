"""mpiprof metrics"""

import sys
from typing import Annotated

import typer

from mpiprof.cli import options
from mpiprof.counters.sets import PURPOSES
from mpiprof.errors import UsageError


def metrics(
    chip: Annotated[
        str | None, typer.Option(metavar="NAME", help="List the metrics of a chip, such as GH100.")
    ] = None,
    list_sets: Annotated[bool, typer.Option("--list-sets", help="List only the sets.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="With --chip: also the metrics that are in no set.")
    ] = False,
    format: Annotated[
        options.Format, typer.Option(help="For people, or for programs.")
    ] = options.Format.TEXT,
) -> None:
    """List the sets of hardware counters, their metrics and their passes. It needs no GPU.

    Example: mpiprof metrics --chip GH100
    """
    from mpiprof.counters.catalogue import describe_sets
    from mpiprof.launcher.installation import cupti_folders
    from mpiprof.views.json_report import write_document
    from mpiprof.views.table import print_table

    if everything and not chip:
        raise UsageError("--all lists the metrics of one chip: add --chip NAME, such as GH100.")
    described = describe_sets(cupti_folders(), chip, everything=everything)
    if format is options.Format.JSON:
        write_document(described, sys.stdout)
        return
    rows = [
        row | {"metrics": len(row["metrics"]), "gives": PURPOSES[row["set"]]}
        for row in described["sets"]
    ]
    print_table(rows, sys.stdout)
    if chip and not list_sets:
        print()
        print_table(described["metrics"], sys.stdout)
