"""The lock that tells a run that is still going from one that was killed."""

import contextlib
import os
import sys

from mpiprof.store.directory import ReportDirectory

if sys.platform != "win32":
    import fcntl


def hold(directory: ReportDirectory) -> None:
    """Take the lock for as long as this process lives."""
    file = os.open(directory.lock, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.suppress(OSError):  # Some parallel file systems have no locks.
        fcntl.flock(file, fcntl.LOCK_EX)


def is_held(directory: ReportDirectory) -> bool:
    if sys.platform == "win32":
        return False
    try:
        with directory.lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
