"""The places inside a report directory."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from mpiprof.protocol import chunk_file
from mpiprof.store.schema import TABLES


def table_file(tables: Path, name: str) -> Path:
    return tables / f"{name}.parquet"


@dataclass(frozen=True)
class ReportDirectory:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def incoming(self) -> Path:
        """Holds all that exists only until the tables are written."""
        return self.path / ".incoming"

    @property
    def journal(self) -> Path:
        return self.incoming / f"journal{chunk_file.SUFFIX}"

    @property
    def spool(self) -> Path:
        return self.incoming / "spool"

    @property
    def lock(self) -> Path:
        return self.incoming / "lock"

    def chunk_files(self) -> list[Path]:
        return sorted(self.incoming.rglob(f"*{chunk_file.SUFFIX}"))

    def remove_incoming(self) -> None:
        shutil.rmtree(self.incoming, ignore_errors=True)

    def remove_report(self) -> None:
        """Remove what mpiprof wrote, and leave whatever else has been put here."""
        self.remove_incoming()
        for name in TABLES:
            table_file(self.tables, name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.tables.rmdir()
        self.manifest.unlink()
