"""The aggregator, as a process of its own for as long as the job lasts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_SOCKET_FOLDER = 70  # A socket's whole path holds 107 bytes.
_PATIENCE_S = 30


@contextmanager
def aggregating(run: str, journal: Path) -> Iterator[str]:
    """Give the endpoint. If the aggregator fails, the agents spool."""
    short_enough = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    with tempfile.TemporaryDirectory(
        prefix="mpiprof-", dir=None if short_enough else "/tmp"
    ) as private:
        endpoint = f"ipc://{private}/socket"
        aggregator = subprocess.Popen(
            [sys.executable, "-P", "-m", "mpiprof.aggregator", run, endpoint, journal],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
        )
        try:
            yield endpoint
        finally:
            try:
                aggregator.communicate(timeout=_PATIENCE_S)
            except subprocess.TimeoutExpired:
                aggregator.kill()
