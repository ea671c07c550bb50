// OpenACC regions, through the standard's profiling interface. The runtime finds us by ACC_PROFLIB.
#include <cstddef>

#include "ring/modules.h"
#include "ring/recorder.h"

namespace mpiprof::openacc {
namespace {

// The standard fixes these, and acc_prof.h comes only with an OpenACC compiler.
enum Event {
  kEnterDataStart = 10,
  kExitDataStart = 12,
  kUpdateStart = 14,
  kComputeStart = 16,
  kLaunchStart = 18,
  kWaitStart = 24,
};

// acc_prof_info. The standard leaves the size of a device's type open, and Cray's has 64 bits.
template <typename DeviceType>
struct Place {
  int event;
  int valid_bytes;
  int version;
  DeviceType device_type;
  int device_number, thread;
  long async, async_queue;
  const char* file;
  const char* function;
  int line, end_line, function_line, function_end_line;
};

struct LaunchDetails {
  int event;
  int valid_bytes;
  int construct, is_implicit;
  void* tool_data;
  const char* kernel;
};

using Callback = void (*)(const void*, const LaunchDetails*, void*);
using Register = void (*)(int event, Callback, int how);

// Queues are numbered from 0. Below that runtimes differ: in GCC's this is `async` with no number,
// and in the others it is no `async` at all.
constexpr long kDefaultQueueOfGcc = -1;
bool is_gcc;

// Only the outermost counts: a compute region moves data and waits by itself.
struct Open {
  int depth;
  int64_t start_ns;
  RegionCell place;
  bool is_async;
};

MPIPROF_THREAD_LOCAL Open* open;

StringId intern(Recorder& recorder, const char* text) {
  return text ? recorder.segment().intern(text) : 0;
}

template <typename Layout>
void on_start(const void* given, const LaunchDetails*, void*) {
  const auto* place = static_cast<const Layout*>(given);
  Recorder* recorder = Recorder::get();
  if (!recorder || (!open && !(open = create<Open>()))) return;
  if (!open->depth++) {
    open->place = {};
    open->is_async = false;
    open->place.purpose = place->event == kComputeStart ? RegionPurpose::kCompute
                          : place->event == kWaitStart  ? RegionPurpose::kWait
                                                        : RegionPurpose::kData;
    // More bytes than we know of may mean another layout, whose pointers are elsewhere.
    const size_t bytes = place->valid_bytes;
    if (bytes >= offsetof(Layout, end_line) && bytes <= sizeof(Layout)) {
      open->place.file = intern(*recorder, place->file);
      open->place.function = intern(*recorder, place->function);
      open->place.line = std::max(place->line, 0);
    }
    open->start_ns = recorder->now_ns();
  }
}

void on_launch(const void*, const LaunchDetails* launch, void*) {
  Recorder* recorder = Recorder::get();
  if (!recorder || !open || !open->depth || open->place.kernel) return;
  // GCC gives no lines, so only its kernel tells one region from another.
  if (size_t(launch->valid_bytes) >= sizeof *launch)
    open->place.kernel = intern(*recorder, launch->kernel);
}

template <typename Layout>
void on_end(const void* given, const LaunchDetails*, void*) {
  Recorder* recorder = Recorder::get();
  if (!recorder || !open || !open->depth) return;
  const auto* place = static_cast<const Layout*>(given);
  if (size_t(place->valid_bytes) <= sizeof(Layout))
    open->is_async |= place->async >= 0 || (is_gcc && place->async == kDefaultQueueOfGcc);
  if (--open->depth) return;
  const RegionCell& at = open->place;
  const uint64_t key = mix(mix(mix(at.file, at.function), at.kernel), at.line);
  RegionCell& total = recorder->total(key, uint32_t(at.purpose), [&] { return at; });
  const RegionEvent event{open->start_ns, recorder->now_ns() - open->start_ns,
                          recorder->segment().id_of(&total), recorder->thread().thread};
  ++total.count;
  total.async_count += open->is_async;
  total.total_ns += event.duration_ns;
  recorder->trace(event);
}

}  // namespace

MPIPROF_EXPORT void acc_register_library(Register subscribe, Register, void*) {
  // A runtime may find this both as preloaded and through the variable.
  static Register served;
  if (std::exchange(served, subscribe) == subscribe) return;
  Module runtime;
  if (!find_module(reinterpret_cast<void*>(subscribe), runtime)) runtime.path[0] = '\0';
  is_gcc = std::strstr(runtime.path, "libgomp");
  const bool is_cray = std::strstr(runtime.path, "libcrayacc");
  for (int start : {kEnterDataStart, kExitDataStart, kUpdateStart, kComputeStart, kWaitStart}) {
    subscribe(start, is_cray ? on_start<Place<int64_t>> : on_start<Place<int>>, 0);
    subscribe(start + 1, is_cray ? on_end<Place<int64_t>> : on_end<Place<int>>, 0);
  }
  subscribe(kLaunchStart, on_launch, 0);
}

}  // namespace mpiprof::openacc
