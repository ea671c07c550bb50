"""Finding each rank's chunks among journals and spools, so that one rank is read at a time."""

import mmap
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mpiprof.protocol import chunk_file, chunks
from mpiprof.store.directory import ReportDirectory


class _Place(NamedTuple):
    path: Path
    offset: int
    length: int


class ChunkIndex:
    """Chunks may come in any order, and more than once."""

    def __init__(self, directory: ReportDirectory, run: str) -> None:
        self.damage: list[str] = []
        self._root = directory.path
        self._journal = directory.journal
        self._places: dict[str, dict[int, _Place]] = defaultdict(dict)
        for path in directory.chunk_files():
            try:
                self._scan(path, run)
            except OSError as error:
                self._note_damage(path, f"cannot be read ({error.strerror})")

    @property
    def sources(self) -> list[str]:
        return sorted(self._places)

    def was_spooled(self, source: str) -> bool:
        """Whether none of its chunks reached the aggregator."""
        return all(place.path != self._journal for place in self._places[source].values())

    def chunks_of(self, source: str) -> Iterator[chunks.Chunk]:
        places = (place for _, place in sorted(self._places[source].items()))
        for path, in_file in groupby(places, key=lambda place: place.path):
            with path.open("rb") as file:
                for place in in_file:
                    file.seek(place.offset)
                    yield chunks.decode(file.read(place.length))

    def _scan(self, path: Path, run: str) -> None:
        if not path.stat().st_size:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for offset, length, encoded in chunk_file.scan(data):
                if encoded is None:
                    self._note_damage(path, f"has {length:,} damaged bytes at offset {offset:,}")
                    continue
                try:
                    chunk = chunks.decode(encoded)
                    if chunk.run != run:
                        raise chunks.ProtocolError(f"it belongs to run {chunk.run}")
                except chunks.ProtocolError as error:
                    self._note_damage(path, f"has a chunk that was left out because {error}")
                    continue
                self._places[chunk.source][chunk.sequence] = _Place(path, offset, length)

    def _note_damage(self, path: Path, what: str) -> None:
        note = f"{path.relative_to(self._root)} {what}"
        if note not in self.damage[-1:]:
            self.damage.append(note)
