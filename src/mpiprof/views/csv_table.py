"""A table as CSV, in which a spreadsheet takes no name for a formula."""

import csv
import json
from collections.abc import Iterable
from typing import IO, Any

from mpiprof.saying import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(columns: list[str], rows: Iterable[dict[str, Any]], output: IO[str]) -> None:
    """A field with parts, such as flops, gets a column for each."""
    writer = csv.writer(output, lineterminator="\n")
    rows = list(rows)
    parts = {
        name: list(value)
        for row in rows[:1]
        for name, value in row.items()
        if isinstance(value, dict)
    }
    fields = [(name, part) for name in columns for part in parts.get(name, [None])]
    writer.writerow(_cell(name if part is None else f"{name}_{part}") for name, part in fields)
    for row in rows:
        writer.writerow(
            _cell(row[name] if part is None else (row[name] or {}).get(part))
            for name, part in fields
        )


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + printable(value)
