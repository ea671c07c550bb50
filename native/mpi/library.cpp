#include "mpi/library.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>
#include <string_view>

#include "mpi/symbols.h"
#include "ring/segment.h"

namespace mpiprof::mpi {

Library library;
detail::Recognition detail::recognition;

namespace {

Mutex setting_up;

// An MPICH built for the MPI-5 standard ABI has the same name and other constants.
bool uses_standard_abi() {
  static Next get_abi_version("PMPI_Abi_get_version");
  int major = -1, minor = -1;
  return get_abi_version.exists() && get_abi_version(&major, &minor) == kSuccess && major > 0;
}

const Abi* family_of(std::string_view version) {
  if (uses_standard_abi()) return nullptr;
  if (find_variable(kOpenMpi.comm_world.symbol)) return &kOpenMpi;
  for (const char* name : {"MPICH", "MVAPICH", "Intel(R) MPI"}) {
    if (version.find(name) != version.npos) return &kMpich;
  }
  return nullptr;
}

int status_field(const Status& status, size_t offset) {
  int value;
  std::memcpy(&value, status.raw + offset, sizeof value);
  return value;
}

Word value_of_variable(const char* name) {
  const void* variable = find_variable(name);
  return variable ? *static_cast<const Word*>(variable) : 0;
}

FortranSentinels find_fortran_sentinels() {
  // MPICH learns these on the first Fortran call, which may be the one that we are in.
  if (void* set_up = find_next("mpirinitf_")) reinterpret_cast<void (*)()>(set_up)();
  const Word open_mpi_in_place = Word(find_variable("mpi_fortran_in_place_"));
  return {open_mpi_in_place ? open_mpi_in_place : value_of_variable("MPIR_F_MPI_IN_PLACE"),
          value_of_variable("MPI_F_STATUS_IGNORE"), value_of_variable("MPI_F_STATUSES_IGNORE")};
}

}  // namespace

detail::Recognition detail::recognise() {
  std::lock_guard lock(setting_up);
  if (recognition != Recognition::kNotTried) return recognition;

  static Next get_version("PMPI_Get_library_version");
  static char version[kLongestVersion];
  int length = 0;
  if (get_version.exists()) get_version(version, &length);
  const Abi* abi = family_of(version);
  if (abi) {
    library = {*abi};
    for (auto* handle :
         {&library.comm_world, &library.comm_self, &library.comm_null, &library.byte}) {
      if (handle->symbol) handle->value = Handle(find_variable(handle->symbol));
    }
  }
  if (Segment* segment = Segment::get()) {
    segment->process().mpi_library = segment->intern({version, std::strcspn(version, ",\n")});
    segment->process().mpi_state = abi ? MpiState::kRecording : MpiState::kUnrecognised;
  }
  publish(recognition, abi ? Recognition::kRecognised : Recognition::kUnrecognised);
  return recognition;
}

const FortranSentinels& fortran_sentinels() {
  static FortranSentinels sentinels;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { sentinels = find_fortran_sentinels(); });
  return sentinels;
}

Handle from_fortran(HandleKind kind, int handle) {
  if (library.handle_bytes == sizeof handle) return uint32_t(handle);
  static Next converters[] = {"PMPI_Comm_f2c", "PMPI_Type_f2c", "PMPI_Request_f2c",
                              "PMPI_Message_f2c"};
  return converters[int(kind)].convert(handle);
}

uint64_t type_bytes(Handle type) {
  static Next type_size("PMPI_Type_size_x");
  int64_t bytes = 0;
  type_size(type, &bytes);
  return std::max<int64_t>(bytes, 0);
}

int Status::source() const { return status_field(*this, library.status_source_offset); }
int Status::tag() const { return status_field(*this, library.status_tag_offset); }

uint64_t Status::bytes() const {
  static Next get_elements("PMPI_Get_elements_x");
  int64_t bytes = 0;
  get_elements(raw, library.byte.value, &bytes);
  return std::max<int64_t>(bytes, 0);
}

bool Status::cancelled() const {
  static Next test_cancelled("PMPI_Test_cancelled");
  int cancelled = 0;
  test_cancelled(raw, &cancelled);
  return cancelled;
}

CommunicatorShape shape_of(Handle communicator) {
  static Next rank("PMPI_Comm_rank"), size("PMPI_Comm_size"), test_inter("PMPI_Comm_test_inter"),
      remote_size("PMPI_Comm_remote_size");
  CommunicatorShape shape;
  int inter = 0;
  rank(communicator, &shape.place);
  size(communicator, &shape.size);
  test_inter(communicator, &inter);
  if (inter) remote_size(communicator, &shape.remote_size);
  return shape;
}

bool find_world_ranks(Handle communicator, bool remote, int count, int* world_ranks) {
  static Next local_group("PMPI_Comm_group"), remote_group("PMPI_Comm_remote_group"),
      translate("PMPI_Group_translate_ranks"), free_group("PMPI_Group_free");
  auto* places = static_cast<int*>(std::malloc(count * sizeof(int)));
  if (!places) return false;
  std::iota(places, places + count, 0);
  Handle group = 0, world = 0;
  (remote ? remote_group : local_group)(communicator, &group);
  local_group(library.comm_world.value, &world);
  const int result = translate(group, count, places, world, world_ranks);
  free_group(&group);
  free_group(&world);
  std::free(places);
  return result == kSuccess;
}

bool has_world() {
  static Next initialized("PMPI_Initialized"), finalized("PMPI_Finalized");
  int started = 0, ended = 0;
  initialized(&started);
  finalized(&ended);
  return started && !ended;
}

bool threads_may_overlap() {
  static Next query_thread("PMPI_Query_thread");
  int level = kThreadMultiple;
  query_thread(&level);
  return level == kThreadMultiple;
}

}  // namespace mpiprof::mpi
