"""Getting chunks to the aggregator, or failing that to the spool. It never waits for long."""

import contextlib
import os
import time
from dataclasses import dataclass

import msgpack

from mpiprof.protocol import chunk_file, layout
from mpiprof.protocol.chunks import PING, Chunk, acknowledgement, reading_from, stamped
from mpiprof.protocol.notes import ClockReading
from mpiprof.rank_agent import rank_directory
from mpiprof.rank_agent.link import Link
from mpiprof.rank_agent.spool import Spool

_RESEND_AFTER_S = 1.0
_SPOOL_AFTER_S = 0.5  # With the time between chunks, a kill then costs less than a second.
_SPOOL_ABOVE_BYTES = 4 << 20
_DROP_ABOVE_BYTES = 16 << 20
_PATIENCE_WITH_NO_SPOOL_S = 2.0
_PINGS = 8
_PATIENCE_FOR_PING_S = 0.02


@dataclass
class _Waiting:
    encoded: bytes
    since: float
    send_at: float


class Sender:
    def __init__(self, link: Link, spool: Spool) -> None:
        self.chunks_dropped = 0
        self.spool_error: str | None = None
        self.only_spools = not link.is_possible
        self._link = link
        self._spool = spool
        self._waiting: dict[bytes, _Waiting] = {}
        self._spool_retry_at = 0.0

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    @property
    def is_overdue(self) -> bool:
        return len(self._waiting) > 1

    def send(self, chunk: Chunk) -> None:
        now = time.monotonic()
        self._waiting[acknowledgement(chunk.sequence)] = _Waiting(chunk.encode(), now, now)
        self.follow_up()

    def read_clock(self) -> ClockReading | None:
        """Give the tightest of a few round trips to the aggregator."""
        readings = []
        for _ in range(_PINGS):
            if not self._link.send(stamped(PING)):
                break
            self._link.wait(_PATIENCE_FOR_PING_S)
            if not (replies := list(self._link.replies())):
                break
            for reply in replies:
                if reply.startswith(PING):
                    readings.append(reading_from(reply))
                self._waiting.pop(reply, None)
        return min(readings, key=lambda reading: reading.most_ns - reading.least_ns, default=None)

    def follow_up(self) -> None:
        """Take acknowledgements, send what is due, and spool what has waited too long."""
        if not self._waiting:
            return
        for reply in self._link.replies():
            self._waiting.pop(reply, None)
        now = time.monotonic()
        for waiting in self._waiting.values():
            if waiting.send_at <= now:
                if not self._link.send(waiting.encoded):
                    break
                waiting.send_at = now + _RESEND_AFTER_S
        overdue = any(now - waiting.since > _SPOOL_AFTER_S for waiting in self._waiting.values())
        if (overdue or self._waiting_bytes() > _SPOOL_ABOVE_BYTES) and now >= self._spool_retry_at:
            self._spool_all()
        # With nowhere to go, the oldest give way. The merge counts the events that they held.
        while len(self._waiting) > 1 and self._waiting_bytes() > _DROP_ABOVE_BYTES:
            del self._waiting[next(iter(self._waiting))]
            self.chunks_dropped += 1

    def flush(self, patience_s: float) -> bool:
        """Give whether everything is on disk."""
        deadline = time.monotonic() + patience_s
        while self._waiting and not self.only_spools and time.monotonic() < deadline:
            self._link.wait(0.01)
            self.follow_up()
        if self._waiting:
            self._spool_all()
        return self.is_idle

    def finish(self, patience_s: float, directory: str) -> bool:
        """Remove the rank's directory once all is on disk. Give False if it has to stay."""
        is_safe = self.flush(patience_s) or self.flush(_PATIENCE_WITH_NO_SPOOL_S)
        if is_safe or not self._spool.has_report():
            rank_directory.remove(directory)
            return True
        unsent = os.path.join(directory, layout.UNSENT_FILE)
        with contextlib.suppress(OSError), open(f"{unsent}.new", "wb") as file:
            chunk_file.append(file.fileno(), (each.encoded for each in self._waiting.values()))
            os.replace(file.name, unsent)
        return False

    def send_unsent(self, directory: str) -> None:
        """Those that an earlier sender had to leave there."""
        for piece in chunk_file.scan(rank_directory.read(directory, layout.UNSENT_FILE)):
            if piece.chunk:
                self.send(Chunk(*msgpack.unpackb(piece.chunk)[1:]))

    def _waiting_bytes(self) -> int:
        return sum(len(waiting.encoded) for waiting in self._waiting.values())

    def _spool_all(self) -> None:
        try:
            self._spool.append(waiting.encoded for waiting in self._waiting.values())
        except OSError as error:
            self.spool_error = error.strerror
            self._spool_retry_at = time.monotonic() + _SPOOL_AFTER_S
        else:
            self._waiting.clear()
