"""The places inside a report directory."""

import contextlib
import shutil
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from mpiprof.protocol import chunk_file
from mpiprof.store.schema import TABLES


def table_file(tables: Path, name: str, piece: int = 0) -> Path:
    return tables / (f"{name}.{piece}.parquet" if piece else f"{name}.parquet")


def table_pieces(tables: Path, name: str) -> list[Path]:
    """A large table is several files, since joining them would mean writing it twice."""
    later = (table_file(tables, name, piece) for piece in count(1))
    return [table_file(tables, name), *takewhile(Path.exists, later)]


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
    def page(self) -> Path:
        return self.path / "report.html"

    @property
    def incoming(self) -> Path:
        """Holds all that exists only until the tables are written."""
        return self.path / "incoming"

    @property
    def journal(self) -> Path:
        return self.incoming / f"journal{chunk_file.SUFFIX}"

    @property
    def reserve(self) -> Path:
        """Keeps room on the disk for the manifest of the ended job."""
        return self.incoming / "reserve"

    def chunk_files(self) -> list[Path]:
        return sorted(self.incoming.rglob(f"*{chunk_file.SUFFIX}"))

    def chunk_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.chunk_files())

    def table_files(self) -> list[Path]:
        return [
            path for name in TABLES for path in table_pieces(self.tables, name) if path.exists()
        ]

    def remove_scratch(self) -> None:
        """Remove what a killed merge left among the tables."""
        for folder in [*self.tables.glob(".parts-*"), *self.tables.glob(".share-*")]:
            shutil.rmtree(folder, ignore_errors=True)

    def remove_incoming(self) -> None:
        shutil.rmtree(self.incoming, ignore_errors=True)

    def remove_report(self) -> None:
        """Remove what mpiprof wrote, and leave whatever else has been put here."""
        self.remove_incoming()
        self.remove_scratch()
        for path in self.table_files():
            path.unlink()
        with contextlib.suppress(OSError):
            self.tables.rmdir()
        self.page.unlink(missing_ok=True)
        self.manifest.unlink()
