"""Turning a run's journal and spools into its tables, one rank at a time."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from mpiprof.aggregator.chunk_index import ChunkIndex
from mpiprof.aggregator.event_columns import EventDecoder
from mpiprof.aggregator.kernel_names import KernelName, name_kernel
from mpiprof.aggregator.rank_rows import missed_process_rows, rank_row
from mpiprof.aggregator.rank_state import RankState
from mpiprof.aggregator.total_rows import PlacedProcess, process_row, total_rows
from mpiprof.protocol import rank_list, records
from mpiprof.protocol.chunks import ProtocolError
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest
from mpiprof.store.writer import Row, TableWriter


def merge(directory: ReportDirectory, manifest: Manifest, tables: Path) -> list[str]:
    """Write the tables into the folder `tables`, and give a note on each damaged input."""
    index = ChunkIndex(directory, manifest.run)
    with TableWriter(tables) as writer:
        _Merge(index, manifest, writer).add_all_ranks()
    return index.damage


class _Merge:
    def __init__(self, index: ChunkIndex, manifest: Manifest, writer: TableWriter) -> None:
        self._index = index
        self._manifest = manifest
        self._writer = writer
        self._ranks: dict[int, Row] = {}
        self._kernels: set[KernelName] = set()
        self._offset_of_clock: dict[str, int] = {}

    def add_all_ranks(self) -> None:
        size = self._manifest.ranks_requested or 0
        unnumbered = []
        for source in self._index.sources:
            state = self._replay(source)
            rank, its_size = state.rank_and_size
            size = max(size, its_size or 0)
            if rank is None or rank in self._ranks:
                unnumbered.append((source, state))
            else:
                self._add_rank(rank, source, state)
        # Only with a launcher that we do not know, and a program that did not start one MPI job.
        for source, state in unnumbered:
            self._add_rank(next(rank for rank in count() if rank not in self._ranks), source, state)

        # Hosts are aligned by their wall clocks, whose error is not known.
        clock_error_ns = 0 if len(self._offset_of_clock) == 1 else None
        for rank in sorted({*range(size), *self._ranks}):
            if row := self._ranks.get(rank):
                self._writer.add_row("ranks", row | {"clock_error_ns": clock_error_ns})
            else:
                self._writer.add_row("ranks", {"rank": rank, "end": "lost", "data": "missing"})
        for kernel in sorted(self._kernels):
            self._writer.add_row("kernel_names", kernel._asdict())

    @contextlib.contextmanager
    def _noting_damage(self, source: str) -> Iterator[None]:
        try:
            yield
        except ProtocolError as error:
            self._index.damage.append(f"a chunk from {source} was left out because {error}")

    def _replay(self, source: str) -> RankState:
        state = RankState()
        for chunk in self._index.chunks_of(source):
            with self._noting_damage(source):
                state.apply(chunk.state())
        return state

    def _clock_offset_ns(self, source: str, state: RankState) -> int:
        """Give what turns the rank's times into times since the run began."""
        if state.identity is None:
            return self._offset_of_clock.setdefault(source, -state.taken_ns)
        offset_ns = state.identity.wall_clock_offset_ns - self._manifest.started_unix_ns
        return self._offset_of_clock.setdefault(state.identity.clock, offset_ns)

    def _add_rank(self, rank: int, source: str, state: RankState) -> None:
        offset_ns = self._clock_offset_ns(source, state)
        wanted = self._manifest.limits.ranks
        traced = not wanted or rank_list.holds(wanted, rank)
        self._ranks[rank] = rank_row(rank, state, offset_ns, self._manifest.program) | {
            "traced": traced,
            "spooled": self._index.was_spooled(source),
        }
        by_pid = sorted(state.processes.items(), key=lambda entry: entry[1].pid)
        processes = {
            segment: PlacedProcess(
                state=process,
                rank=rank,
                process=number,
                clock_offset_ns=offset_ns,
                end_ns=min(process.ended_ns or state.end_ns, state.end_ns),
                traced=traced,
                truncated=state.truncated_ns is not None,
            )
            for number, (segment, process) in enumerate(by_pid)
            if not process.is_idle_daemon
        }
        for row in missed_process_rows(rank, state):
            self._writer.add_row("processes", row)
        events_stored = self._add_events(source, processes) if traced else Counter()
        for segment, placed in processes.items():
            self._writer.add_row("processes", process_row(placed, events_stored[segment]))
            for table, row in total_rows(placed):
                self._writer.add_row(table, row)
            kernels = placed.state.cells(records.KernelCell).values()
            self._kernels.update(name_kernel(placed.state.text(cell.mangled)) for cell in kernels)

    def _add_events(self, source: str, processes: dict[str, PlacedProcess]) -> Counter[str]:
        decoders = {segment: EventDecoder(placed) for segment, placed in processes.items()}
        stored: Counter[str] = Counter()
        for chunk in self._index.chunks_of(source):
            with self._noting_damage(source):
                for batch in chunk.events():
                    # An idle daemon's, or a process's whose totals are lost too, as a finding says.
                    if batch.segment not in decoders:
                        continue
                    table, columns = decoders[batch.segment].decode(batch)
                    self._writer.add_columns(table, batch.events, columns)
                    stored[batch.segment] += batch.events
        return stored
