"""The report as one JSON object, which docs/report-format.md describes."""

import dataclasses
import json
from typing import IO

from mpiprof.analysis.summary import Analysis
from mpiprof.analysis.table_names import JSON_TABLES


def write_json(analysis: Analysis, output: IO[str]) -> None:
    document = {
        "format_version": analysis.report.manifest.format_version,
        "run": dataclasses.asdict(analysis.run),
        "findings": [dataclasses.asdict(finding) for finding in analysis.findings],
        **{table: analysis.report.rows(f"FROM {table}") for table in JSON_TABLES},
    }
    write_document(document, output)


def write_document(document: object, output: IO[str]) -> None:
    json.dump(document, output, indent=2, default=str)
    output.write("\n")
