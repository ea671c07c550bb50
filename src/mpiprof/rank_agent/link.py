"""An agent's connection to the aggregator, by whichever of its addresses answers."""

import contextlib
import os
import time
from collections.abc import Iterator

import zmq

from mpiprof.protocol.keys import AGENT_VARIABLE, Keys
from mpiprof.rank_agent.settings import AgentSettings

_NEXT_ADDRESS_AFTER_S = 0.05


class Link:
    """Nothing here waits unless asked to. With no way to the aggregator, nothing can be sent."""

    def __init__(self, endpoints: list[str], keys: Keys | None) -> None:
        self.is_possible = bool(endpoints)
        self._untried = endpoints
        self._keys = keys
        self._sockets: list[zmq.SyncSocket] = []
        self._try_next_at = 0.0
        self._choose()

    @classmethod
    def to_aggregator(cls, settings: AgentSettings) -> "Link":
        if settings.is_on_aggregators_host():
            return cls([f"ipc://{settings.socket}"], None)
        if keys := os.environ.get(AGENT_VARIABLE):
            return cls([f"tcp://{at}" for at in settings.addresses.split()], Keys.from_text(keys))
        return cls([], None)

    def send(self, message: bytes) -> bool:
        if not (socket := self._choose()):
            return False
        socket.send(message, zmq.NOBLOCK)
        return True

    def replies(self) -> Iterator[bytes]:
        for socket in self._sockets:
            while socket.poll(0):
                yield socket.recv()

    def wait(self, seconds: float) -> None:
        if len(self._sockets) == 1:
            self._sockets[0].poll(int(seconds * 1000))
        else:
            time.sleep(seconds)

    def _choose(self) -> zmq.SyncSocket | None:
        """Try one more address at a time, so that most agents cost the aggregator one socket."""
        if ready := next((each for each in self._sockets if each.poll(0, zmq.POLLOUT)), None):
            for other in self._sockets:
                if other is not ready:
                    other.close()
            self._sockets, self._untried = [ready], []
        elif self._untried and time.monotonic() >= self._try_next_at:
            self._try_next_at = time.monotonic() + _NEXT_ADDRESS_AFTER_S
            with contextlib.suppress(zmq.ZMQError):  # With too few descriptors, say.
                self._sockets.append(self._connect(self._untried.pop(0)))
        return ready

    def _connect(self, endpoint: str) -> zmq.SyncSocket:
        socket: zmq.SyncSocket = zmq.Context.instance().socket(zmq.DEALER)
        socket.linger = 0
        socket.immediate = True  # It can be written only once the other side has let us in.
        socket.ipv6 = "[" in endpoint
        socket.sndhwm = 32
        socket.reconnect_ivl = 20
        socket.reconnect_ivl_max = 1000
        socket.connect_timeout = 2000  # The kernel's own retries soon come minutes apart.
        if self._keys:
            socket.curve_secretkey, socket.curve_publickey, socket.curve_serverkey = self._keys
        socket.connect(endpoint)
        return socket
