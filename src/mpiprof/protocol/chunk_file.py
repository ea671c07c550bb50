"""Journals and spools: files of encoded chunks, each after a marker, its length and its CRC-32."""

import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mpiprof.protocol.chunks import MOST_CHUNK_BYTES

SUFFIX = ".chunks"

_MARKER = b"\x7fMPC"
_FRAME = struct.Struct("<4sII")


class Piece(NamedTuple):
    """A stretch of a file: a chunk, or damage."""

    offset: int
    length: int
    chunk: bytes | None


def open_to_append(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def append(file: int, chunks: Iterable[bytes]) -> None:
    """Append all the chunks in one write, or raise OSError and leave the file as it was."""
    data = b"".join(_FRAME.pack(_MARKER, len(chunk), zlib.crc32(chunk)) + chunk for chunk in chunks)
    written = 0
    try:
        while written < len(data):
            written += os.write(file, data[written:])
    except OSError:
        os.ftruncate(file, os.fstat(file).st_size - written)
        raise


def scan(data: bytes | mmap.mmap) -> Iterator[Piece]:
    """Give every whole chunk. After damage, go on from the next marker.

    A journal begins with a chunk of no bytes, so that an empty file is always damage.
    """
    at = whole_up_to = 0
    while 0 <= (at := data.find(_MARKER, at)) <= len(data) - _FRAME.size:
        _, length, checksum = _FRAME.unpack_from(data, at)
        start = at + _FRAME.size
        chunk = data[start : start + length] if length <= MOST_CHUNK_BYTES else b""
        if len(chunk) != length or zlib.crc32(chunk) != checksum:
            at += 1
            continue
        if at > whole_up_to:
            yield Piece(whole_up_to, at - whole_up_to, None)
        yield Piece(start, length, chunk)
        at = whole_up_to = start + length
    if whole_up_to < len(data):
        yield Piece(whole_up_to, len(data) - whole_up_to, None)
