"""Collecting what agents that died left in this host's shared memory."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from mpiprof.protocol import layout
from mpiprof.rank_agent import rank_directory
from mpiprof.rank_agent.collector import Collector
from mpiprof.rank_agent.identity import identify
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.rank_agent.spool import Spool
from mpiprof.rank_agent.watcher import Watcher

_PATIENCE_S = 30.0


def salvage(settings: AgentSettings) -> None:
    """Wait for the agents that are still at work, and do the work of those that are gone."""
    deadline = time.monotonic() + _PATIENCE_S
    for parent in layout.DIRECTORY_PARENTS:
        for directory in Path(parent).glob(layout.directory_prefix(settings.run) + "*"):
            # It may vanish as its agent finishes. If the spool fails, the merge counts the loss.
            with contextlib.suppress(OSError):
                _salvage_rank(settings, directory, deadline)


def _salvage_rank(settings: AgentSettings, directory: Path, deadline: float) -> None:
    lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        # Another user can see the run's id, and could plant a directory with it.
        if os.fstat(lock).st_uid != os.getuid() or not _take_lock(lock, deadline):
            return
        try:
            idle_watcher = Watcher(str(directory), traces_gpu=False)
            collector = Collector(settings, str(directory), identify(None, None), idle_watcher)
            collector.look_for_processes()
            for chunk in collector.collect(last=True):
                Spool(settings.spool, collector.source).append([chunk.encode()])
        finally:
            rank_directory.remove(str(directory))
    finally:
        os.close(lock)


def _take_lock(lock: int, deadline: float) -> bool:
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        else:
            return True
