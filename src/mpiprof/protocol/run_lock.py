"""The lock that tells a run that is still going from one that was killed."""

import os
import sys

if sys.platform != "win32":
    import fcntl

_NAME = "lock"


def take(incoming: str | os.PathLike[str]) -> int | None:
    """Give a descriptor that holds the lock until it is closed, or None if another has it."""
    file = os.open(os.path.join(incoming, _NAME), os.O_RDWR | os.O_CREAT, 0o666)
    if sys.platform != "win32" and _is_refused(file, fcntl.LOCK_EX):
        os.close(file)
        return None
    return file


def is_held(incoming: str | os.PathLike[str]) -> bool:
    try:
        with open(os.path.join(incoming, _NAME), "rb") as file:
            return sys.platform != "win32" and _is_refused(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _is_refused(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:  # Some parallel file systems have no locks.
        return isinstance(error, BlockingIOError)
    return False
