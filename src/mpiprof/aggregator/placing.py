"""Giving each source of chunks its rank and its clock. Every member of a merge gets the same."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from mpiprof.aggregator.rank_state import RankState
from mpiprof.store.manifest import Manifest


class Claim(NamedTuple):
    """What a source says of itself."""

    source: str
    rank: int | None
    size: int | None
    clock: str
    wall_clock_offset_ns: int | None
    start_ns: int

    @classmethod
    def of(cls, source: str, state: RankState) -> "Claim":
        identity = state.identity
        rank, size = state.rank_and_size
        clock, wall = (
            (identity.clock, identity.wall_clock_offset_ns) if identity else (source, None)
        )
        return cls(source, rank, size, clock, wall, state.start_ns)


@dataclass(frozen=True)
class Placing:
    rank_of: dict[str, int]
    offset_ns_of: dict[str, int]  # Turns a source's times into times since the run began.
    size: int | None  # None if nothing tells how many ranks there should be.
    clock_error_ns: int | None

    @property
    def missing_ranks(self) -> list[int]:
        placed = set(self.rank_of.values())
        return sorted(set(range(max(self.size or 0, max(placed, default=0)))) - placed)


def place(claims: Iterable[Claim], manifest: Manifest) -> Placing:
    claims = sorted(claims)
    source_of: dict[int, str] = {}
    unnumbered = []
    for claim in claims:
        if claim.rank is None or source_of.setdefault(claim.rank, claim.source) != claim.source:
            unnumbered.append(claim.source)
    # Only with a launcher that we do not know, and a program that did not start one MPI job.
    free = (rank for rank in count() if rank not in source_of)
    rank_of = dict(zip(unnumbered, free, strict=False))
    rank_of |= {source: rank for rank, source in source_of.items()}

    # Hosts are aligned by their wall clocks, whose error is not known.
    starts = (claim.start_ns + at for claim in claims if (at := claim.wall_clock_offset_ns))
    origin_ns = manifest.started_unix_ns or min(starts, default=0)
    offset_of_clock: dict[str, int] = {}
    for claim in claims:
        wall = claim.wall_clock_offset_ns
        offset_of_clock.setdefault(claim.clock, wall - origin_ns if wall else -claim.start_ns)
    return Placing(
        rank_of=rank_of,
        offset_ns_of={claim.source: offset_of_clock[claim.clock] for claim in claims},
        size=max([manifest.ranks_requested or 0, *(claim.size or 0 for claim in claims)]) or None,
        clock_error_ns=0 if len(offset_of_clock) == 1 else None,
    )
