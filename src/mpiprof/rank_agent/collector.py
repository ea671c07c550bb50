"""Turning a rank's shared-memory directory into chunks."""

import os
import time
from collections.abc import Iterator

import msgpack

from mpiprof.protocol import chunks, layout
from mpiprof.protocol.chunks import Chunk, EventBatch, Identity, ProcessUpdate, State
from mpiprof.rank_agent.segment import Segment, pid_in

_EVENTS_A_CHUNK = 32_000
_HEARTBEAT_NS = 1_000_000_000
_IDENTITY_FILE = "identity"


class Collector:
    def __init__(self, run: str, directory: str, identity: Identity) -> None:
        """Take the identity that an earlier collector left here, if there was one."""
        self._run = run
        self._directory = directory
        self.identity = _settle_identity(os.path.join(directory, _IDENTITY_FILE), identity)
        self.source = f"{self.identity.host}-{directory.rpartition('-')[2]}"
        self.segments: dict[str, Segment] = {}
        self._not_ready: list[str] = []
        # From the clock, so that one who takes over from a dead agent goes on from higher numbers.
        self._sequence = time.monotonic_ns() // 1000
        self._keeper_sent = b""
        self._sent_ns = 0
        self._processes_ended = 0

    def look_for_processes(self) -> None:
        self._not_ready.clear()
        for name in os.listdir(self._directory):
            if not name.startswith(layout.SEGMENT_PREFIX) or name in self.segments:
                continue
            if segment := Segment.open(self._directory, name):
                self.segments[name] = segment
            else:
                self._not_ready.append(name)

    def collect(self, *, last: bool = False) -> Iterator[Chunk]:
        updates: list[ProcessUpdate] = []
        batches: list[EventBatch] = []
        for segment in list(self.segments.values()):
            ended = last or not segment.has_writer()
            # Events name cells, so the cells are read second, and sent no later.
            blocks = segment.unshipped_blocks()
            if update := segment.take_update(last=ended):
                updates.append(update)
            for batch in segment.take_events(blocks):
                batches.append(batch)
                if sum(batch.events for batch in batches) >= _EVENTS_A_CHUNK:
                    yield self._chunk(updates, batches)
            if ended:
                self._processes_ended += 1
                yield self._chunk(updates, batches)
                self._remove(segment)
        if last:
            updates += [
                ProcessUpdate(name, pid_in(name), 0, b"", [], True) for name in self._not_ready
            ]
        if last or updates or batches or time.monotonic_ns() - self._sent_ns >= _HEARTBEAT_NS:
            yield self._chunk(updates, batches, last=last)

    def _remove(self, segment: Segment) -> None:
        """Free the memory now, for a rank that runs many short processes."""
        del self.segments[segment.name]
        segment.close()
        os.unlink(os.path.join(self._directory, segment.name))

    def _chunk(
        self, updates: list[ProcessUpdate], batches: list[EventBatch], *, last: bool = False
    ) -> Chunk:
        """Make a chunk of what the two lists hold, and empty them."""
        keeper = _read_if_there(os.path.join(self._directory, layout.KEEPER_FILE))
        # The first and last chunks can stand alone.
        whole = last or not self._sent_ns
        self._sent_ns = time.monotonic_ns()
        state = State(
            taken_ns=self._sent_ns,
            identity=self.identity if whole else None,
            keeper=keeper if whole or keeper != self._keeper_sent else b"",
            processes=updates,
            last=last,
            processes_ended=self._processes_ended,
        )
        self._keeper_sent = keeper
        self._sequence += 1
        chunk = Chunk(
            self._run, self.source, self._sequence, chunks.pack(state), chunks.pack(batches)
        )
        updates.clear()
        batches.clear()
        return chunk


def _read_if_there(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _settle_identity(path: str, identity: Identity) -> Identity:
    if left := _read_if_there(path):
        return Identity(*msgpack.unpackb(left))
    try:
        with open(path, "wb") as file:
            file.write(msgpack.packb(identity))
    except OSError:
        pass  # The memory is full. Only one who takes over would have read it.
    return identity
