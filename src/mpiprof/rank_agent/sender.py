"""Getting chunks to the aggregator, or failing that to the spool. It never waits for long."""

import contextlib
import time
from dataclasses import dataclass

import zmq

from mpiprof.protocol.chunks import Chunk, acknowledgement
from mpiprof.rank_agent.spool import Spool

_RESEND_AFTER_S = 1.0
_SPOOL_AFTER_S = 3.0
_MOST_WAITING_BYTES = 4 << 20


@dataclass
class _Waiting:
    encoded: bytes
    since: float
    send_at: float


class Sender:
    def __init__(self, endpoint: str, spool: Spool) -> None:
        self._spool = spool
        self._waiting: dict[bytes, _Waiting] = {}
        self._socket = zmq.Context().socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.sndhwm = 32
        self._socket.reconnect_ivl = 20
        self._socket.reconnect_ivl_max = 1000
        self._socket.connect(endpoint)

    def send(self, chunk: Chunk) -> None:
        now = time.monotonic()
        self._waiting[acknowledgement(chunk.sequence)] = _Waiting(chunk.encode(), now, now)
        self.follow_up()

    def follow_up(self) -> None:
        """Take acknowledgements, send what is due, and spool what has waited too long."""
        while self._waiting and self._socket.poll(0):
            self._waiting.pop(self._socket.recv(), None)
        now = time.monotonic()
        with contextlib.suppress(zmq.Again):
            for waiting in self._waiting.values():
                if waiting.send_at <= now:
                    self._socket.send(waiting.encoded, zmq.NOBLOCK)
                    waiting.send_at = now + _RESEND_AFTER_S
        overdue = any(now - waiting.since > _SPOOL_AFTER_S for waiting in self._waiting.values())
        waiting_bytes = sum(len(waiting.encoded) for waiting in self._waiting.values())
        if overdue or waiting_bytes > _MOST_WAITING_BYTES:
            self._spool_all()

    def flush(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while self._waiting and time.monotonic() < deadline:
            self._socket.poll(10)
            self.follow_up()
        if self._waiting:
            self._spool_all()

    def _spool_all(self) -> None:
        # If this fails too the chunks are lost, and the merge counts what is missing.
        with contextlib.suppress(OSError):
            self._spool.append(waiting.encoded for waiting in self._waiting.values())
        self._waiting.clear()
