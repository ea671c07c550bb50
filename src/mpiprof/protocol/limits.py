"""The values that a field can have. A record with another is damaged."""

import ctypes
from functools import cache

from mpiprof.protocol import records

_ENUMERATIONS = {
    "mpi_state": records.MPI_STATES,
    "state": records.CUDA_STATES,
    "action": records.ACTIONS,
    "reach": records.REACHES,
    "stage": records.STAGES,
    "denial": records.DENIALS,
    "obstacle": records.OBSTACLES,
    "purpose": records.REGION_PURPOSES,
    "source": records.MEMORIES,
    "destination": records.MEMORIES,
    "first_of_call": (False, True),
}
# Sums of these, and their multiples in the analysis, must still fit 64 bits.
MOST_IN_64_BITS = 2**58
_USE_ALL_32_BITS = (
    *("module_stamp", "finished", "correlation", "stream", "graph"),
    *("number", "ordinal", "request"),
)


@cache
def limits_of(layout: type[ctypes.Structure]) -> dict[str, range]:
    limits = {}
    for name, kind, *_ in layout._fields_:
        if name in _ENUMERATIONS:
            limits[name] = range(len(_ENUMERATIONS[name]))
        elif kind in (ctypes.c_int64, ctypes.c_uint64):
            limits[name] = range(-MOST_IN_64_BITS, MOST_IN_64_BITS)
        elif kind is ctypes.c_uint32 and name not in _USE_ALL_32_BITS:
            limits[name] = range(2**31)
    if layout is records.ProcessCell:
        limits["world_size"] = range(records.MOST_RANKS + 1)
    return limits


def is_sound(cell: ctypes.Structure) -> bool:
    if isinstance(cell, records.OpenPollsCell):
        return is_sound(cell.run)
    has_world = isinstance(cell, records.ProcessCell) and cell.world_size
    if has_world and cell.world_rank not in range(cell.world_size):
        return False
    return all(getattr(cell, name) in sound for name, sound in limits_of(type(cell)).items())
