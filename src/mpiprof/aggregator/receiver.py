"""Appending the agents' chunks to the journal. All else is derived from that later."""

import contextlib
import resource

import zmq

from mpiprof.protocol import chunk_file, chunks

_MOST_CHUNKS_A_WRITE = 64


def receive(run: str, endpoint: str, journal: str, lifeline: int) -> None:
    """Serve until `lifeline` closes. A chunk is acknowledged only once it has been written."""
    # Each agent takes a descriptor, and those beyond the limit would hang in silence.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    socket = zmq.Context().socket(zmq.ROUTER)
    socket.linger = 0
    socket.rcvhwm = 4  # For each agent.
    socket.backlog = 4096
    socket.maxmsgsize = chunks.MOST_CHUNK_BYTES
    socket.bind(endpoint)
    file = chunk_file.open_to_append(journal)

    poller = zmq.Poller()
    poller.register(socket, zmq.POLLIN)
    poller.register(lifeline, zmq.POLLIN)
    while socket in dict(poller.poll()):
        arrived = _take_waiting(socket, run)
        try:
            chunk_file.append(file, (encoded for _, _, encoded in arrived))
        except OSError:
            continue  # The agents send again, and then spool.
        for agent, sequence, _ in arrived:
            socket.send_multipart([agent, chunks.acknowledgement(sequence)])


def _take_waiting(socket: zmq.SyncSocket, run: str) -> list[tuple[bytes, int, bytes]]:
    arrived = []
    with contextlib.suppress(zmq.Again):
        for _ in range(_MOST_CHUNKS_A_WRITE):
            agent, *_, encoded = socket.recv_multipart(zmq.NOBLOCK)
            with contextlib.suppress(chunks.ProtocolError):
                chunk = chunks.decode(encoded)
                if chunk.run == run:
                    arrived.append((agent, chunk.sequence, encoded))
    return arrived
