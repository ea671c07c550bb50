"""The report as one JSON object, which docs/report-format.md describes."""

import dataclasses
import json
from typing import IO

from mpiprof.analysis.summary import Analysis
from mpiprof.store.manifest import FORMAT_VERSION

_TABLES = ("ranks", "processes", "mpi", "sites", "traffic", "kernels", "copies", "cuda", "nvtx")
_NOT_COLLECTED = ("waits", "openacc")


def write_json(analysis: Analysis, output: IO[str]) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "run": dataclasses.asdict(analysis.run),
        "findings": [dataclasses.asdict(finding) for finding in analysis.findings],
        **{table: analysis.report.rows(f"FROM {table}") for table in _TABLES},
        **{table: [] for table in _NOT_COLLECTED},
    }
    json.dump(document, output, indent=2)
    output.write("\n")
