"""Cells and events, whose fields native/ring/records.h explains."""

from ctypes import Structure, c_double, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64

NONE = -(2**31)
UNTIMED = -1
MEASURED = -2
MOST_RANKS = 1 << 24

# The native enumerations, by value. None stands for "does not apply" or "not known".
MPI_STATES = (None, "recorded", "unrecognised", "unreachable")
CUDA_STATES = ("unavailable", "conflict", "tracing", "flushed")
ACTIONS = (None, "send", "receive", "collective", "probe", "write", "read")
REACHES = ("all", "root", "prefix", "neighbours")
STAGES = ("whole", "started", "completed", "cancelled")
MEMORIES = (None, "pageable", "pinned", "device", "managed")
DENIALS = (None, "permission", "busy", "mps", "old_cupti", "error")
OBSTACLES = (
    *("not_selected", "not_hot", "too_few_launches", "budget", "no_turn", "capture"),
    *("peer_work_in_flight", "disturbed", "excluded", "waits_for_peers", "cooperative", "traced"),
)
REGION_PURPOSES = ("compute", "data", "wait")


class ProcessCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("pid", c_int32),
        ("parent_pid", c_int32),
        ("command", c_uint32),
        ("start_ns", c_int64),
        ("abort_ns", c_int64),
        ("totals_lost", c_uint64),
        ("abort_code", c_int32),
        ("world_rank", c_int32),
        ("world_size", c_int32),
        ("mpi_state", c_uint32),
        ("mpi_library", c_uint32),
        ("cpus", c_uint32),
    )


class ThreadCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("thread", c_int32),
        ("events", c_uint64),
        ("events_dropped", c_uint64),
        ("mpi_ns", c_int64),
        ("open_start_ns", c_int64),
        ("open_communicator", c_uint64),
        ("open_site", c_uint32),
        ("open_peer", c_int32),
        ("open_tag", c_int32),
        ("finished", c_uint32),
    )


class SiteCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("function", c_uint32),
        ("calls", c_uint64),
        ("total_ns", c_int64),
        ("bytes_sent", c_uint64),
        ("address", c_uint64),
        ("module", c_uint32),
        ("module_stamp", c_uint32),
        ("bytes_read", c_uint64),
    )


class PeerCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("peer", c_int32),
        ("messages", c_uint64),
        ("bytes", c_uint64),
    )


class PollsEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("inside_ns", c_int64),
        ("calls", c_uint64),
        ("site", c_uint32),
        ("thread", c_int32),
    )


class OpenPollsCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("run", PollsEvent),
    )


class CudaCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("state", c_uint32),
        ("records_dropped", c_uint64),
        ("driver_version", c_uint32),
        ("cupti_version", c_uint32),
        ("cupti_library", c_uint32),
        ("error", c_uint32),
        ("unified_memory_error", c_uint32),
        ("buffers_out", c_uint32),
        ("first_capture_ns", c_int64),
    )


class DeviceCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("device", c_uint32),
        ("memory_bytes", c_uint64),
        ("name", c_uint32),
        ("uuid", c_uint32),
        ("compute_major", c_uint32),
        ("compute_minor", c_uint32),
        ("multiprocessors", c_uint32),
    )


class KernelCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("device", c_uint32),
        ("count", c_uint64),
        ("untimed", c_uint64),
        ("total_ns", c_int64),
        ("mangled", c_uint32),
        ("measured", c_uint32),
    )


class CopyCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("device", c_uint32),
        ("count", c_uint64),
        ("untimed", c_uint64),
        ("total_ns", c_int64),
        ("bytes", c_uint64),
        ("direction", c_uint32),
    )


class CudaCallCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("function", c_uint32),
        ("count", c_uint64),
        ("untimed", c_uint64),
        ("total_ns", c_int64),
    )


class RangeCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("name", c_uint32),
        ("count", c_uint64),
        ("total_ns", c_int64),
        ("mpi_ns", c_int64),
        ("domain", c_uint32),
    )


class OpenRangeCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("thread", c_int32),
        ("start_ns", c_int64),
        ("mpi_ns_at_start", c_int64),
        ("name", c_uint32),
        ("domain", c_uint32),
        ("depth", c_uint32),
        ("thread_cell", c_uint32),
    )


class CountersCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("denial", c_uint32),
        ("spent_ns", c_int64),
        ("alarm_ns", c_int64),
        ("awaited", c_uint32),
        ("detail", c_uint32),
        ("trace_lost", c_uint32),
    )


class CandidateCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("device", c_uint32),
        ("mangled", c_uint32),
        ("obstacle", c_uint32),
    )


class SampleCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("candidate", c_uint32),
        ("start_ns", c_int64),
        ("end_ns", c_int64),
        ("usual_ns", c_int64),
        ("chip", c_uint32),
        ("grid_x", c_uint32),
        ("grid_y", c_uint32),
        ("grid_z", c_uint32),
        ("block_x", c_uint16),
        ("block_y", c_uint16),
        ("block_z", c_uint16),
        ("passes", c_uint16),
        ("passes_done", c_uint16),
        ("replayed", c_uint16),
    )


class ValueCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("sample", c_uint32),
        ("value", c_double),
        ("metric", c_uint32),
    )


class RegionCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("purpose", c_uint32),
        ("count", c_uint64),
        ("async_count", c_uint64),
        ("total_ns", c_int64),
        ("file", c_uint32),
        ("function", c_uint32),
        ("kernel", c_uint32),
        ("line", c_uint32),
    )


class OpenCudaCallCell(Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("thread", c_int32),
        ("start_ns", c_int64),
        ("function", c_uint32),
    )


class MpiEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("communicator", c_uint64),
        ("bytes", c_uint64),
        ("site", c_uint32),
        ("thread", c_int32),
        ("peer", c_int32),
        ("tag", c_int32),
        ("number", c_uint32),
        ("request", c_uint32),
        ("action", c_uint8),
        ("stage", c_uint8),
        ("first_of_call", c_uint8),
        ("reach", c_uint8),
        ("ordinal", c_uint32),
    )


class CommunicatorEvent(Structure):
    _fields_ = (
        ("communicator", c_uint64),
        ("parent", c_uint64),
        ("size", c_int32),
        ("remote_size", c_int32),
        ("place", c_int32),
        ("padding", c_int32),
    )


class KernelEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("total", c_uint32),
        ("correlation", c_uint32),
        ("stream", c_uint32),
        ("graph", c_uint32),
        ("grid_x", c_int32),
        ("grid_y", c_int32),
        ("grid_z", c_int32),
        ("block_x", c_uint16),
        ("block_y", c_uint16),
        ("block_z", c_uint16),
        ("registers", c_uint16),
        ("static_shared_bytes", c_int32),
        ("dynamic_shared_bytes", c_int32),
        ("local_bytes", c_uint32),
    )


class CopyEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("bytes", c_uint64),
        ("total", c_uint32),
        ("correlation", c_uint32),
        ("stream", c_uint32),
        ("source", c_uint8),
        ("destination", c_uint8),
        ("padding", c_uint8 * 2),
    )


class CudaCallEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("total", c_uint32),
        ("correlation", c_uint32),
        ("thread", c_int32),
        ("result", c_uint32),
    )


class RangeEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("mpi_ns", c_int64),
        ("total", c_uint32),
        ("thread", c_int32),
        ("depth", c_uint32),
        ("padding", c_uint32),
    )


class PassEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("correlation", c_uint32),
        ("thread", c_int32),
    )


class RegionEvent(Structure):
    _fields_ = (
        ("start_ns", c_int64),
        ("duration_ns", c_int64),
        ("total", c_uint32),
        ("thread", c_int32),
    )


class NeighbourEvent(Structure):
    _fields_ = (
        ("communicator", c_uint64),
        ("peer", c_int32),
        ("padding", c_int32),
    )


CELLS: dict[int, type[Structure]] = {
    1: ProcessCell,
    2: ThreadCell,
    3: SiteCell,
    4: PeerCell,
    5: OpenPollsCell,
    6: CudaCell,
    7: DeviceCell,
    8: KernelCell,
    9: CopyCell,
    10: CudaCallCell,
    11: RangeCell,
    12: OpenRangeCell,
    13: CountersCell,
    14: CandidateCell,
    15: SampleCell,
    16: ValueCell,
    17: RegionCell,
    18: OpenCudaCallCell,
}

EVENTS: dict[int, type[Structure]] = {
    1: MpiEvent,
    2: PollsEvent,
    3: CommunicatorEvent,
    4: KernelEvent,
    5: CopyEvent,
    6: CudaCallEvent,
    7: RangeEvent,
    8: PassEvent,
    9: RegionEvent,
    10: NeighbourEvent,
}
