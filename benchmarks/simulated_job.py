"""The chunks that the agents of a large job would send: a halo exchange and a sum in each step."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpiprof.protocol import chunk_file, chunks, layout, records
from mpiprof.protocol.chunks import Chunk, EventBatch, ProcessUpdate, State
from mpiprof.protocol.notes import Identity
from mpiprof.store.directory import ReportDirectory
from mpiprof.store.manifest import Manifest

RUN = "0123456789abcdef"
LATE_RANK = 2
EVENTS_A_STEP = 9

_STEP_NS = 1_000_000
_START_NS = 10**12
_SEGMENT = "process-1-a"
_FUNCTIONS = ("MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce")
_FIRST_SITE = 2
# For each event of a step: its function, action, stage, and the side of its peer.
_FUNCTION = np.array([0, 0, 1, 1, 2, 2, 2, 2, 3])
_ACTION = [2, 2, 1, 1, 2, 2, 1, 1, 3]
_STAGE = [1, 1, 1, 1, 2, 2, 2, 2, 0]
_SIDE = np.array([-1, 1, -1, 1, -1, 1, -1, 1, 0])
_IS_FIRST = np.array([1, 1, 1, 1, 1, 0, 0, 0, 1])
_MESSAGE_BYTES = 8192


@dataclass(frozen=True)
class SimulatedJob:
    ranks: int
    steps: int
    steps_a_chunk: int = 900

    @classmethod
    def of(cls, ranks: int, events: int) -> "SimulatedJob":
        return cls(ranks, max(events // ranks // EVENTS_A_STEP, 1))

    @property
    def events(self) -> int:
        return self.ranks * (self.steps * EVENTS_A_STEP + 1)

    def start_report(self, path: Path) -> ReportDirectory:
        directory = ReportDirectory(path)
        directory.incoming.mkdir(parents=True)
        manifest = Manifest(
            RUN, command=["simulated"], clock="one", started_ns=_START_NS, launcher_status=0
        )
        manifest.write(directory.manifest)
        return directory

    def write_journal(self, path: Path) -> None:
        with self.start_report(path).journal.open("wb") as journal:
            for rank in range(self.ranks):
                chunk_file.append(
                    journal.fileno(), (chunk.encode() for chunk in self.chunks_of(rank))
                )

    def chunks_of(self, rank: int) -> Iterator[Chunk]:
        world = records.CommunicatorEvent(communicator=1, size=self.ranks, place=rank)
        batches = [EventBatch(_SEGMENT, 3, 1, bytes(world), b"", b"")]
        totals_ns = np.zeros(len(_FUNCTIONS))
        for first in range(0, self.steps, self.steps_a_chunk):
            done = min(first + self.steps_a_chunk, self.steps)
            events = self._events(rank, np.arange(first, done))
            totals_ns += np.bincount(_FUNCTION, events["duration_ns"].sum(0) * _IS_FIRST)
            raw = events.reshape(-1, 1).view(np.uint8)
            varying = np.flatnonzero((raw != raw[0]).any(0))
            planes = raw.T[varying].tobytes()
            batches.append(
                EventBatch(_SEGMENT, 1, len(raw), bytes(raw[0]), bytes(varying.tolist()), planes)
            )
            state = self._state(rank, done, totals_ns)
            yield Chunk(
                RUN, f"node-{rank}", first, chunks.pack(state), chunks.pack(batches), state.last
            )
            batches = []

    def _arrivals(self, rank: int, steps: np.ndarray) -> np.ndarray:
        rank %= self.ranks
        noise = (steps * 7919 + rank * 104729) * 2654435761 % 100_003
        return _START_NS + steps * _STEP_NS + 500_000 + noise + 300_000 * (rank == LATE_RANK)

    def _events(self, rank: int, steps: np.ndarray) -> np.ndarray:
        events = np.zeros((len(steps), EVENTS_A_STEP), np.dtype(records.MpiEvent))
        noise = np.random.default_rng([rank, steps[0]]).integers(0, 200, events.shape)
        own, *neighbours = (self._arrivals(rank + side, steps) for side in (0, -1, 1))
        exchanged = np.maximum.reduce([own, *neighbours]) + 8000 + noise[:, 4]
        starts = own[:, None] + np.minimum(np.arange(EVENTS_A_STEP), 4) * 1000
        starts[:, 8] = exchanged + 500
        ends = starts + 400 + noise
        ends[:, 4:8] = exchanged[:, None]
        ends[:, 8] = _START_NS + (steps + 1) * _STEP_NS + noise[:, 8]
        count = steps[:, None] + 1
        events["start_ns"], events["duration_ns"] = starts, ends - starts
        events["site"], events["thread"], events["communicator"] = _FIRST_SITE + _FUNCTION, 1, 1
        events["action"], events["stage"], events["first_of_call"] = _ACTION, _STAGE, _IS_FIRST
        events["peer"] = np.where(_SIDE, (rank + _SIDE) % self.ranks, records.NONE)
        events["tag"] = np.where(_SIDE, 0, records.NONE)
        events["bytes"] = [0, 0, *[_MESSAGE_BYTES] * 6, 8]
        is_receive = events["action"] == 2
        events["number"] = np.where(is_receive, 2 * count - (_SIDE < 0), count)
        events["ordinal"] = count * is_receive
        events["request"] = (4 * count - 3 + np.arange(EVENTS_A_STEP) % 4) * (_SIDE != 0)
        return events

    def _state(self, rank: int, steps: int, totals_ns: np.ndarray) -> State:
        strings = bytes(4)
        cells: list[ctypes.Structure] = [
            records.ProcessCell(
                1, pid=1, start_ns=_START_NS, world_rank=rank, world_size=self.ranks, mpi_state=1
            ),
            records.ThreadCell(2, thread=1, events=steps * EVENTS_A_STEP + 1),
        ]
        for name, total_ns, calls, sent in zip(
            _FUNCTIONS, totals_ns, (2, 2, 1, 1), (0, _MESSAGE_BYTES, 0, 8), strict=True
        ):
            calls_made = calls * steps
            cells.append(
                records.SiteCell(3, len(strings), calls_made, int(total_ns), calls_made * sent)
            )
            strings += len(name).to_bytes(4, "little") + name.encode()
        for side in (-1, 1):
            cells.append(
                records.PeerCell(4, (rank + side) % self.ranks, steps, steps * _MESSAGE_BYTES)
            )
        packed = b"".join(bytes(cell).ljust(layout.CELL_BYTES, b"\0") for cell in cells)
        is_last, now_ns = steps == self.steps, _START_NS + steps * _STEP_NS + 1000
        return State(
            taken_ns=now_ns,
            identity=Identity(f"node{rank // 4}", rank, self.ranks, "one", 0, False, "0", None),
            keeper=bytes(layout.KeeperStatus(_START_NS, now_ns * is_last, 1)),
            processes=[ProcessUpdate(_SEGMENT, 1, 0, strings, [(0, packed)], is_last, False)],
            last=is_last,
            processes_ended=int(is_last),
            notes=None,
        )
