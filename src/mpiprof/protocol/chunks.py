"""The chunk: what an agent sends, and what journals and spools hold.

Each tuple is a msgpack array. A later version may append fields that have defaults.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgpack
import zstandard

from mpiprof.protocol.notes import Binding, Identity, MissedProcess, Notes

VERSION = 1
MOST_CHUNK_BYTES = 96 << 20  # Compressed or not. A process's cells and strings come to 48 MiB.

_compressor = zstandard.ZstdCompressor(level=1)
_decompressor = zstandard.ZstdDecompressor()


class ProtocolError(Exception):
    """Bytes that are not what this protocol writes."""


class ProcessUpdate(NamedTuple):
    """What has changed in one process's segment. Applying it twice does no harm."""

    segment: str
    pid: int
    strings_offset: int
    strings: bytes
    cells: list[tuple[int, bytes]]  # Runs of cells, each with its byte offset.
    last: bool
    left_running: bool  # It outlived the application, as a daemon does.


class State(NamedTuple):
    taken_ns: int
    identity: Identity | None
    keeper: bytes  # A KeeperStatus, if it has changed.
    processes: list[ProcessUpdate]
    last: bool
    processes_ended: int  # So far: a reader that has seen fewer end has lost a chunk.
    notes: Notes | None  # If they have changed.


class EventBatch(NamedTuple):
    """Events of one kind, as byte planes: one byte of every event, then the next, and so on.

    Neighbouring events are much alike, and planes let zstd see that. Most bytes are the same in
    all the events, and have no plane.
    """

    segment: str
    kind: int
    events: int
    template: bytes  # An event with the bytes that do not vary.
    varying: bytes  # The offset in an event of each plane's byte.
    planes: bytes

    @classmethod
    def of(
        cls, segment: str, kind: int, events: bytes, size: int, varying_bits: int
    ) -> "EventBatch":
        varying = bytes(at for at, bits in enumerate(varying_bits.to_bytes(size, "little")) if bits)
        planes = b"".join([events[at::size] for at in varying])
        return cls(segment, kind, len(events) // size, events[:size], varying, planes)


class Chunk(NamedTuple):
    """State and events are compressed apart, so that a reader can take one without the other."""

    run: str
    source: str  # Names the rank's directory, and so holds before the rank is known.
    sequence: int
    packed_state: bytes
    packed_events: bytes

    def encode(self) -> bytes:
        encoded: bytes = msgpack.packb([VERSION, *self])
        return encoded

    def state(self) -> State:
        with _decoding():
            state = State(*msgpack.unpackb(_expand(self.packed_state)))
            return state._replace(
                identity=Identity(*state.identity) if state.identity else None,
                processes=[ProcessUpdate(*update) for update in state.processes],
                notes=_notes(*state.notes) if state.notes else None,
            )

    def events(self) -> list[EventBatch]:
        with _decoding():
            return [EventBatch(*batch) for batch in msgpack.unpackb(_expand(self.packed_events))]


def pack(content: State | list[EventBatch]) -> bytes:
    return _compressor.compress(msgpack.packb(content))


def decode(encoded: bytes) -> Chunk:
    with _decoding():
        version, *fields = msgpack.unpackb(encoded)
        if version != VERSION:
            raise ProtocolError(f"it has protocol version {version!r}, and not {VERSION}")
        if list(map(type, fields)) != [str, str, int, bytes, bytes]:
            raise ProtocolError("its fields have the wrong types")
        return Chunk(*fields)


def acknowledgement(sequence: int) -> bytes:
    return sequence.to_bytes(8, "little")


def _notes(*fields: Any) -> Notes:
    notes = Notes(*fields)
    return notes._replace(
        missed=[MissedProcess(*process) for process in notes.missed],
        binding=Binding(*notes.binding) if notes.binding else None,
    )


def _expand(packed: bytes) -> bytes:
    if not 0 <= zstandard.frame_content_size(packed) <= MOST_CHUNK_BYTES:
        raise ProtocolError(f"it would expand to more than {MOST_CHUNK_BYTES >> 20} MiB")
    return _decompressor.decompress(packed)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, msgpack.UnpackException, zstandard.ZstdError) as error:
        raise ProtocolError(f"it cannot be decoded: {error}") from error
