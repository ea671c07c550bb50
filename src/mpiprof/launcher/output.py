"""Choosing and claiming the report directory. Nothing but an earlier report is ever replaced."""

import os
import re
import socket
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from mpiprof.errors import UsageError
from mpiprof.store import run_lock
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest, is_manifest

_MACRO = re.compile(r"%h|%q\{([^}]*)\}")
_JOB_ID_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID")


def claim_output(given: str | None, manifest: Manifest, *, replace: bool) -> ReportDirectory:
    """Make the directory this run's, and write its manifest."""
    path = Path() if given is None else Path(_expand(given))
    _refuse_undecodable(path)
    try:
        if given is None:
            path = next(name for name in _default_names(manifest.command[0]) if _is_new(name))
        directory = ReportDirectory(path)
        _make_room(directory, replace=replace)
        try:
            directory.incoming.mkdir()
        except FileExistsError:
            raise _in_use(path) from None
        run_lock.hold(directory)
        directory.spool.mkdir()
        manifest.write(directory.manifest)
    except OSError as error:
        raise UsageError(
            f"The report cannot be written to {path.absolute()} ({error.strerror}): "
            "choose another place with -o."
        ) from None
    return directory


def _expand(given: str) -> str:
    def value(macro: re.Match[str]) -> str:
        if macro[1] is None:
            return socket.gethostname()
        if macro[1] not in os.environ:
            raise UsageError(
                f"-o has {macro[0]}, but {macro[1]} is not set: set it, or leave it out."
            )
        return os.environ[macro[1]]

    if expanded := _MACRO.sub(value, given):
        return expanded
    raise UsageError("-o is empty: name a directory for the report, or leave it out.")


def _refuse_undecodable(path: Path) -> None:
    try:
        str(path.absolute()).encode()
    except UnicodeEncodeError:
        raise UsageError(
            f"The path {path.absolute()} is not UTF-8: choose another with -o."
        ) from None


def _default_names(program: str) -> Iterator[Path]:
    job = next((os.environ[name] for name in _JOB_ID_VARIABLES if os.environ.get(name)), None)
    stem = re.sub(r"[^\w.+-]", "_", f"{Path(program).name}-{job or time.strftime('%Y%m%d-%H%M%S')}")
    yield Path(f"{stem}.mpiprof")
    yield from (Path(f"{stem}-{number}.mpiprof") for number in count(2))


def _is_new(path: Path) -> bool:
    """Make the directory, so that runs that start in the same second get one each."""
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


def _in_use(path: Path) -> UsageError:
    return UsageError(
        f"Another run is writing to {path}: wait for it, or choose another name with -o."
    )


def _make_room(directory: ReportDirectory, *, replace: bool) -> None:
    path = directory.path
    if path.exists() and not path.is_dir():
        raise UsageError(
            f"{path} is a file, and a report is a directory: choose another name with -o."
        )
    path.mkdir(parents=True, exist_ok=True)
    if run_lock.is_held(directory):
        raise _in_use(path)
    if is_manifest(directory.manifest):
        if not replace:
            raise UsageError(
                f"{path} already holds a report: pass -f to replace it, "
                "or choose another name with -o."
            )
        directory.remove_report()
    elif any(path.iterdir()):
        raise UsageError(
            f"{path} holds files that are not a report, which even -f leaves alone: "
            "choose another name with -o."
        )
