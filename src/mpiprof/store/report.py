"""An open report: its manifest, and its tables under the SQL schema `stored`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from mpiprof.errors import UsageError
from mpiprof.store import database
from mpiprof.store.directory import table_file
from mpiprof.store.manifest import Manifest
from mpiprof.store.schema import TABLES


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    connection: duckdb.DuckDBPyConnection
    damage: list[str]  # A note on each file that could not be read whole.
    running: bool

    def rows(self, query: str, *parameters: object) -> list[dict[str, Any]]:
        result = self.connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def values(self, query: str, *parameters: object) -> list[Any]:
        """Give the first column."""
        return [row[0] for row in self.connection.execute(query, parameters).fetchall()]


@contextmanager
def open_tables(manifest: Manifest, tables: Path, *, running: bool = False) -> Iterator[Report]:
    """A table that cannot be read counts as empty, so that the others can still be shown."""
    with (
        tempfile.TemporaryDirectory(prefix="mpiprof-") as scratch,
        closing(database.connect(Path(scratch))) as connection,
    ):
        damage = list(manifest.damage)
        connection.execute("CREATE SCHEMA stored")
        for name, columns in TABLES.items():
            path = table_file(tables, name)
            create = f"CREATE VIEW stored.{name} AS FROM"
            try:
                connection.execute(f"{create} {database.read_parquet(path)}")
            except duckdb.Error:
                cause = "is not a whole Parquet file" if path.exists() else "is missing"
                damage.append(f"{tables.name}/{path.name} {cause}")
                connection.execute(f"{create} {database.empty_table(columns)}")
        try:
            yield Report(manifest, connection, damage, running)
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"A table is damaged ({cause}): copy the report again.") from None
