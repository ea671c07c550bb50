"""The small files in a rank's shared-memory directory."""

import contextlib
import os

from mpiprof.protocol import layout
from mpiprof.protocol.layout import KeeperStatus


def read(directory: str, name: str) -> bytes:
    """Give nothing for a file that is not there."""
    try:
        with open(os.path.join(directory, name), "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b""


def keeper_status(directory: str) -> KeeperStatus:
    return KeeperStatus.parse(read(directory, layout.KEEPER_FILE))


def remove(directory: str) -> None:
    for name in os.listdir(directory):
        os.unlink(os.path.join(directory, name))
    os.rmdir(directory)


def open_bell(directory: str) -> int | None:
    path = os.path.join(directory, layout.BELL_FILE)
    try:
        with contextlib.suppress(FileExistsError):  # From an earlier agent.
            os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)
    except OSError:
        return None
