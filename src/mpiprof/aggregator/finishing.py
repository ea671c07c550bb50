"""From a report directory in any state to an open report."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpiprof.aggregator.merge import merge
from mpiprof.store import run_lock
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest
from mpiprof.store.report import Report, open_tables


def finish(directory: ReportDirectory, manifest: Manifest) -> None:
    """Write the tables, and only then delete what they were made from."""
    damage = merge(directory, manifest, directory.tables)
    dataclasses.replace(manifest, merged=True, damage=damage).write(directory.manifest)
    if not damage:  # Otherwise the files that the findings name are kept.
        directory.remove_incoming()


@contextmanager
def open_report(path: Path) -> Iterator[Report]:
    """Open a report without changing it, even one whose run is still going or was killed."""
    directory = ReportDirectory(path)
    manifest = Manifest.read(directory.manifest)
    if manifest.merged:
        with open_tables(manifest, directory.tables) as report:
            yield report
        return
    running = run_lock.is_held(directory)
    with tempfile.TemporaryDirectory(prefix="mpiprof-") as scratch:
        damage = merge(directory, manifest, Path(scratch))
        # The end of a growing file is not damage.
        manifest = dataclasses.replace(manifest, damage=[] if running else damage)
        with open_tables(manifest, Path(scratch), running=running) as report:
            yield report
