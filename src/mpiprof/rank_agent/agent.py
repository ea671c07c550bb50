"""The agent's life: collect and send until the keeper lets go, then once more."""

import contextlib
import os
import select
import sys
import time

from mpiprof.protocol import layout
from mpiprof.rank_agent import rank_directory
from mpiprof.rank_agent.collector import Collector
from mpiprof.rank_agent.identity import identify, rank_and_size
from mpiprof.rank_agent.sender import Sender
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.rank_agent.spool import Spool
from mpiprof.rank_agent.watcher import Watcher

_LOOK_EVERY_S = 0.05  # MPI_Abort waits 200 ms for us.
_SEND_EVERY_S = 0.2
_PATIENCE_ON_ABORT_S = 0.08
_PATIENCE_AT_END_S = 0.5
_PATIENCE_FOR_DYING_S = 0.2


def serve(settings: AgentSettings) -> None:
    directory = os.environ[layout.DIRECTORY_VARIABLE]
    watcher = Watcher(directory, traces_gpu=settings.traces_gpu)
    rank, size = (0, 1) if settings.alone else rank_and_size(os.environ)
    collector = Collector(settings, directory, identify(rank, size), watcher)
    sender = Sender(settings.endpoint, Spool(settings.spool, collector.source))
    watcher.start()
    with contextlib.suppress(OSError):  # The keeper may have given up on us, and ended.
        os.write(sys.stdin.fileno(), b"!")  # It starts the application now.

    send_at = 0.0
    pause = 0.0
    while not select.select([sys.stdin], [], [], pause)[0]:
        collector.look_for_processes()
        segments = collector.segments.values()
        aborting = [segment for segment in segments if segment.is_aborting()]
        busy = any(segment.is_filling_up() for segment in segments)
        if aborting or busy or time.monotonic() >= send_at:
            send_at = time.monotonic() + _SEND_EVERY_S
            for chunk in collector.collect():
                sender.send(chunk)
        if aborting:
            sender.flush(_PATIENCE_ON_ABORT_S)
            for segment in aborting:
                if segment.name in collector.segments:
                    segment.release_abort()
        sender.follow_up()
        pause = 0.0 if busy else _LOOK_EVERY_S

    watcher.stop()
    collector.look_for_processes()
    keeper = rank_directory.keeper_status(directory)
    if not keeper.end_ns or keeper.wait_status:
        _let_processes_die(collector)
    for chunk in collector.collect(last=True):
        sender.send(chunk)
    sender.flush(_PATIENCE_AT_END_S)
    rank_directory.remove(directory)


def _let_processes_die(collector: Collector) -> None:
    """When a rank fails or is killed, its other processes may follow a moment later."""
    deadline = time.monotonic() + _PATIENCE_FOR_DYING_S
    while time.monotonic() < deadline and any(
        segment.has_writer() for segment in collector.segments.values()
    ):
        time.sleep(0.005)
