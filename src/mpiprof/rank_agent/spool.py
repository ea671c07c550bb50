"""Where a rank's chunks go when they cannot go to the aggregator."""

import contextlib
import os
import zlib
from collections.abc import Iterable

from mpiprof.protocol import chunk_file

_SHARDS = 256  # A parallel file system is slow with thousands of files in one folder.


class Spool:
    def __init__(self, directory: str, source: str) -> None:
        self._shard = os.path.join(directory, f"{zlib.crc32(source.encode()) % _SHARDS:02x}")
        self._path = os.path.join(self._shard, source + chunk_file.SUFFIX)

    def append(self, chunks: Iterable[bytes]) -> None:
        # Not makedirs: once the spool's folder has gone, the report is finished.
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._shard)
        file = chunk_file.open_to_append(self._path)
        try:
            chunk_file.append(file, chunks)
        finally:
            os.close(file)
