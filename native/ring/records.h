// Cells and events. They travel unchanged into journals and spools, so they are part of the
// format: src/mpiprof/protocol/records.py is the reader's side. Add kinds; never reuse a number.
#pragma once

#include <cstdint>

namespace mpiprof {

using StringId = uint32_t;  // 0 is the empty string.
using CellId = uint32_t;    // 0 is the process's own cell, and so also "none".

inline constexpr int32_t kNone = INT32_MIN;  // A peer or tag that does not apply.
inline constexpr int32_t kAny = -1;          // MPI_ANY_SOURCE or MPI_ANY_TAG.
inline constexpr int64_t kUntimed = -1;      // The duration of GPU work that CUPTI did not time.
inline constexpr int64_t kMeasured = -2;     // That of a launch during a pass of the counters.
inline constexpr uint64_t kWorldId = 1;

// ---- Cells: exact whatever happens to the ring. Each has a single writer.

enum class MpiState : uint32_t { kUnused, kRecording, kUnrecognised, kUnreachable };

struct ProcessCell {
  uint32_t kind = 1;
  int32_t pid = 0;
  int32_t parent_pid = 0;
  StringId command = 0;  // The arguments, each ended by a NUL.
  int64_t start_ns = 0;
  int64_t abort_ns = 0;      // When MPI_Abort was called, or 0.
  uint64_t totals_lost = 0;  // Updates for which no cell could be had.
  int32_t abort_code = 0;
  int32_t world_rank = kNone;
  int32_t world_size = 0;
  MpiState mpi_state = MpiState::kUnused;
  StringId mpi_library = 0;
  StringId cpus = 0;  // Such as "0-3,8".
};

struct ThreadCell {
  uint32_t kind = 2;
  int32_t thread = 0;
  uint64_t events = 0;  // Made, whether or not the ring had room.
  uint64_t events_dropped = 0;
  int64_t mpi_ns = 0;
  int64_t open_start_ns = 0;
  uint64_t open_communicator = 0;
  CellId open_site = 0;  // Of the MPI call that the thread is in now.
  int32_t open_peer = kNone;
  int32_t open_tag = kNone;
  uint32_t finished = 0;  // Changes whenever anything but an empty poll ends.
};

struct SiteCell {
  uint32_t kind = 3;
  StringId function = 0;
  uint64_t calls = 0;
  int64_t total_ns = 0;
  uint64_t bytes_sent = 0;
  uint64_t address = 0;  // The return address, as in the module's ELF file.
  StringId module = 0;
  uint32_t module_stamp = 0;  // Its size plus its time of change, in seconds.
  uint64_t bytes_read = 0;
};

struct PeerCell {
  uint32_t kind = 4;
  int32_t peer = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
};

struct PollsEvent {
  static constexpr uint32_t kKind = 2;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;  // From the first poll's start to the last one's end.
  int64_t inside_ns = 0;
  uint64_t calls = 0;
  CellId site = 0;
  int32_t thread = 0;
};

// A run of empty polls that has not ended, and would otherwise die with the process.
struct OpenPollsCell {
  uint32_t kind = 5;
  PollsEvent run;
};

enum class CudaState : uint32_t { kUnavailable, kConflict, kTracing, kFlushed };

struct CudaCell {
  uint32_t kind = 6;
  CudaState state = CudaState::kUnavailable;
  uint64_t records_dropped = 0;
  uint32_t driver_version = 0;
  uint32_t cupti_version = 0;
  StringId cupti_library = 0;
  StringId error = 0;                 // Why nothing is traced.
  StringId unified_memory_error = 0;  // Why migrations are not.
  uint32_t buffers_out = 0;  // Held by CUPTI, with records that would die with the process.
  int64_t first_capture_ns = 0;
};

struct DeviceCell {
  uint32_t kind = 7;
  uint32_t device = 0;
  uint64_t memory_bytes = 0;
  StringId name = 0;
  StringId uuid = 0;
  uint32_t compute_major = 0;
  uint32_t compute_minor = 0;
  uint32_t multiprocessors = 0;
};

struct KernelCell {
  uint32_t kind = 8;
  uint32_t device = 0;
  uint64_t count = 0;
  uint64_t untimed = 0;  // Part of count.
  int64_t total_ns = 0;
  StringId mangled = 0;
  uint32_t measured = 0;  // Part of count too.
};

struct CopyCell {
  uint32_t kind = 9;
  uint32_t device = 0;
  uint64_t count = 0;
  uint64_t untimed = 0;
  int64_t total_ns = 0;
  uint64_t bytes = 0;
  StringId direction = 0;
};

struct CudaCallCell {
  uint32_t kind = 10;
  StringId function = 0;
  uint64_t count = 0;
  uint64_t untimed = 0;
  int64_t total_ns = 0;
};

struct RangeCell {
  uint32_t kind = 11;
  StringId name = 0;
  uint64_t count = 0;
  int64_t total_ns = 0;
  int64_t mpi_ns = 0;
  StringId domain = 0;
};

// An NVTX range that has not ended. The cell is used again when it has.
struct OpenRangeCell {
  uint32_t kind = 12;
  int32_t thread = 0;
  int64_t start_ns = 0;  // 0 while the cell is not in use.
  int64_t mpi_ns_at_start = 0;
  StringId name = 0;
  StringId domain = 0;
  uint32_t depth = 0;
  CellId thread_cell = 0;  // 0 for a start/end range, which covers every thread.
};

enum class Denial : uint32_t { kNone, kPermission, kBusy, kMps, kOldCupti, kError };

struct CountersCell {
  uint32_t kind = 13;
  Denial denial = Denial::kNone;
  int64_t spent_ns = 0;
  int64_t alarm_ns = 0;  // While we wait for a kernel: when that has taken far too long.
  StringId awaited = 0;  // Its function's name.
  StringId detail = 0;   // Of the denial.
  uint32_t trace_lost = 0;
};

// The last thing that kept a kernel from being measured.
enum class Obstacle : uint32_t {
  kNotSelected,
  kNotHot,
  kTooFewLaunches,
  kBudget,
  kNoTurn,
  kCapture,
  kPeerWorkInFlight,
  kDisturbed,
  kExcluded,
  kWaitsForPeers,
  kCooperative,
  kTraced,  // It was measured, but with kernel tracing on.
};

// A kernel that the launch callbacks have seen.
struct CandidateCell {
  uint32_t kind = 14;
  uint32_t device = 0;
  StringId mangled = 0;
  Obstacle obstacle = Obstacle::kNotSelected;
};

// The passes that one shape of a kernel has had.
struct SampleCell {
  uint32_t kind = 15;
  CellId candidate = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t usual_ns = 0;  // Of its ordinary launches just before, or 0.
  StringId chip = 0;
  uint32_t grid_x = 0;
  uint32_t grid_y = 0;
  uint32_t grid_z = 0;
  uint16_t block_x = 0;
  uint16_t block_y = 0;
  uint16_t block_z = 0;
  uint16_t passes = 0;
  uint16_t passes_done = 0;
  uint16_t replayed = 0;
};

struct ValueCell {
  uint32_t kind = 16;
  CellId sample = 0;
  double value = 0;
  StringId metric = 0;
};

enum class RegionPurpose : uint32_t { kCompute, kData, kWait };

// An OpenACC directive.
struct RegionCell {
  uint32_t kind = 17;
  RegionPurpose purpose = RegionPurpose::kCompute;
  uint64_t count = 0;
  uint64_t async_count = 0;
  int64_t total_ns = 0;
  StringId file = 0;
  StringId function = 0;
  StringId kernel = 0;  // The first that it launches.
  uint32_t line = 0;
};

// A driver call that waits for the GPU.
struct OpenCudaCallCell {
  uint32_t kind = 18;
  int32_t thread = 0;
  int64_t start_ns = 0;  // 0 while the thread is in none.
  StringId function = 0;
};

// ---- Events: dropped, and counted, when the ring is full.

enum class Action : uint8_t { kNone, kSend, kReceive, kCollective, kProbe, kWrite, kRead };
// Whom a member of a collective depends on.
enum class Reach : uint8_t { kAll, kRoot, kPrefix, kNeighbours };
enum class Stage : uint8_t { kWhole, kStarted, kCompleted, kCancelled };

// One operation of an MPI call. MPI_Sendrecv has two, MPI_Waitall one for each request.
struct MpiEvent {
  static constexpr uint32_t kKind = 1;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint64_t communicator = 0;
  uint64_t bytes = 0;
  CellId site = 0;
  int32_t thread = 0;
  int32_t peer = kNone;  // A world rank: the destination, the source or the root.
  int32_t tag = kNone;
  uint32_t number = 0;  // For matching, from 1; 0 is unmatchable. See docs/report-format.md.
  uint32_t request = 0;
  Action action = Action::kNone;
  Stage stage = Stage::kWhole;
  uint8_t first_of_call = 0;
  Reach reach = Reach::kAll;
  uint32_t ordinal = 0;  // A receive's place among those with its peer and tag, if that is known.
};

struct CommunicatorEvent {
  static constexpr uint32_t kKind = 3;
  uint64_t communicator = 0;
  uint64_t parent = 0;
  int32_t size = 0;
  int32_t remote_size = 0;
  int32_t place = 0;
  int32_t padding = 0;
};

struct KernelEvent {
  static constexpr uint32_t kKind = 4;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  CellId total = 0;
  uint32_t correlation = 0;
  uint32_t stream = 0;
  uint32_t graph = 0;
  int32_t grid_x = 0;
  int32_t grid_y = 0;
  int32_t grid_z = 0;
  uint16_t block_x = 0;
  uint16_t block_y = 0;
  uint16_t block_z = 0;
  uint16_t registers = 0;
  int32_t static_shared_bytes = 0;
  int32_t dynamic_shared_bytes = 0;
  uint32_t local_bytes = 0;
};

enum class Memory : uint8_t { kUnknown, kPageable, kPinned, kDevice, kManaged };

struct CopyEvent {
  static constexpr uint32_t kKind = 5;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint64_t bytes = 0;
  CellId total = 0;
  uint32_t correlation = 0;
  uint32_t stream = 0;
  Memory source = Memory::kUnknown;
  Memory destination = Memory::kUnknown;
  uint8_t padding[2] = {};
};

struct CudaCallEvent {
  static constexpr uint32_t kKind = 6;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  CellId total = 0;
  uint32_t correlation = 0;
  int32_t thread = 0;
  uint32_t result = 0;
};

struct RangeEvent {
  static constexpr uint32_t kKind = 7;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t mpi_ns = 0;
  CellId total = 0;
  int32_t thread = 0;  // kNone for a start/end range.
  uint32_t depth = 0;  // On its thread's stack for its domain, from 0.
  uint32_t padding = 0;
};

// The time for which a pass held a thread, which the program would not have spent.
struct PassEvent {
  static constexpr uint32_t kKind = 8;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint32_t correlation = 0;
  int32_t thread = 0;
};

struct RegionEvent {
  static constexpr uint32_t kKind = 9;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  CellId total = 0;
  int32_t thread = 0;
};

// A rank that this one receives from in a neighbourhood collective.
struct NeighbourEvent {
  static constexpr uint32_t kKind = 10;
  uint64_t communicator = 0;
  int32_t peer = 0;
  int32_t padding = 0;
};

inline constexpr uint32_t kEventKinds = 11;

}  // namespace mpiprof
