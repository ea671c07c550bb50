"""The agent's side of the conversation, against a real socket."""

import pytest
import zmq
from support.profiling import eventually

from mpiprof.protocol import chunk_file, chunks
from mpiprof.rank_agent.sender import Sender
from mpiprof.rank_agent.spool import Spool

CHUNK = chunks.Chunk("run", "source", 5, b"state", b"events")


@pytest.fixture
def aggregator():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger = 0
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def spooled(folder):
    return [
        piece.chunk
        for path in folder.rglob("*.chunks")
        for piece in chunk_file.scan(path.read_bytes())
    ]


def test_a_chunk_is_sent_again_until_it_is_acknowledged(aggregator, tmp_path):
    sender = Sender(aggregator.last_endpoint.decode(), Spool(str(tmp_path), "source"))
    sender.send(CHUNK)
    for _ in range(2):
        eventually(lambda: sender.follow_up() or aggregator.poll(0))
        agent, encoded = aggregator.recv_multipart()
        assert chunks.decode(encoded) == CHUNK
    aggregator.send_multipart([agent, chunks.acknowledgement(CHUNK.sequence)])
    sender.flush(60)
    assert spooled(tmp_path) == []


def test_a_chunk_that_is_never_acknowledged_is_spooled(aggregator, tmp_path):
    sender = Sender(aggregator.last_endpoint.decode(), Spool(str(tmp_path), "source"))
    sender.send(CHUNK)
    assert eventually(lambda: sender.follow_up() or spooled(tmp_path)) == [CHUNK.encode()]
