"""Talking to DuckDB about files, whatever their paths hold."""

import glob
from pathlib import Path

import duckdb

from mpiprof.store.sql_text import quoted


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"temp_directory": str(scratch), "autoinstall_known_extensions": False}
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def file_to_read(path: Path) -> str:
    """DuckDB would expand a pattern or a ~ in the path."""
    return quoted(glob.escape(str(path.absolute())))


def read_parquet(path: Path) -> str:
    # A folder such as np=4 is not a partition.
    return f"read_parquet({file_to_read(path)}, hive_partitioning = false)"


def empty_table(columns: dict[str, str]) -> str:
    nulls = ", ".join(f'NULL::{type_} AS "{name}"' for name, type_ in columns.items())
    return f"(SELECT {nulls} WHERE false)"
