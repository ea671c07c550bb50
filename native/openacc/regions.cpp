// OpenACC regions, through the standard's profiling interface. The runtime finds us by ACC_PROFLIB.
#include <cstddef>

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

struct Place {
  int event;
  int valid_bytes;
  int version, device_type, device_number, thread;
  long async, async_queue;
  const char* file;
  const char* function;
  int line;
};

struct LaunchDetails {
  int event;
  int valid_bytes;
  int construct, is_implicit;
  void* tool_data;
  const char* kernel;
};

using Callback = void (*)(const Place*, const LaunchDetails*, void*);
using Register = void (*)(int event, Callback, int how);

constexpr long kSynchronous = -2;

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

void on_start(const Place* place, const LaunchDetails*, void*) {
  Recorder* recorder = Recorder::get();
  if (!recorder || (!open && !(open = create<Open>()))) return;
  if (!open->depth++) {
    open->place = {};
    open->is_async = false;
    open->place.purpose = place->event == kComputeStart ? RegionPurpose::kCompute
                          : place->event == kWaitStart  ? RegionPurpose::kWait
                                                        : RegionPurpose::kData;
    if (size_t(place->valid_bytes) >= offsetof(Place, line) + sizeof place->line) {
      open->place.file = intern(*recorder, place->file);
      open->place.function = intern(*recorder, place->function);
      open->place.line = std::max(place->line, 0);
    }
    open->start_ns = recorder->now_ns();
  }
}

void on_launch(const Place*, const LaunchDetails* launch, void*) {
  Recorder* recorder = Recorder::get();
  if (!recorder || !open || !open->depth || open->place.kernel) return;
  // GCC gives no lines, so only its kernel tells one region from another.
  if (size_t(launch->valid_bytes) >= sizeof *launch)
    open->place.kernel = intern(*recorder, launch->kernel);
}

void on_end(const Place* place, const LaunchDetails*, void*) {
  Recorder* recorder = Recorder::get();
  if (!recorder || !open || !open->depth) return;
  open->is_async |= place->async != kSynchronous;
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
  for (int start : {kEnterDataStart, kExitDataStart, kUpdateStart, kComputeStart, kWaitStart}) {
    subscribe(start, on_start, 0);
    subscribe(start + 1, on_end, 0);
  }
  subscribe(kLaunchStart, on_launch, 0);
}

}  // namespace mpiprof::openacc
