#include "cuda/cupti_library.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "cuda/compute_capability.h"
#include "cuda/cupti_copies.h"
#include "cuda/driver_library.h"
#include "ring/modules.h"

namespace mpiprof::cuda {
namespace {

// CUPTI 12 is the oldest whose records we can read.
constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;
constexpr int kLeastFor13 = 75;  // Compute capability.

template <typename... Values>
StringId intern_formatted(Segment& segment, const char* format, Values... values) {
  char text[1024];
  std::snprintf(text, sizeof text, format, values...);
  return segment.intern(text);
}

// Two copies in one process do not work, so the application's own comes first.
void* open_loaded_copy() {
  Module module;
  for (size_t index = 1; nth_module(index, module); ++index) {
    if (std::strstr(module.path, "/libcupti.so"))
      return dlopen(module.path, RTLD_LAZY | RTLD_NOLOAD);
  }
  return nullptr;
}

void* open_major(int major) {
  char path[PATH_MAX];
  if (find_newest_copy(major, path)) {
    if (void* library = dlopen(path, RTLD_LAZY)) return library;
  }
  std::snprintf(path, sizeof path, "libcupti.so.%d", major);
  return dlopen(path, RTLD_LAZY);
}

void explain_absence(Segment& segment, int driver_major) {
  status->error = intern_formatted(segment, "no libcupti.so.%d could be loaded", driver_major);
  char path[PATH_MAX];
  for (int major = driver_major + 1; major <= kNewestMajor; ++major) {
    if (!find_newest_copy(major, path)) continue;
    status->cupti_library = segment.intern(path);
    status->error = intern_formatted(segment, "CUPTI %d is too new for the driver", major);
  }
}

void* open_suitable_copy(Segment& segment) {
  // A CUPTI needs a driver of its own major version or a later one.
  const int newest = status->driver_version ? status->driver_version / 1000 : kNewestMajor;
  if (newest > kOldestMajor) {
    const Capabilities gpus = compute_capabilities();
    const auto needs_12 = [](int capability) { return capability && capability < kLeastFor13; };
    if (needs_12(gpus.lowest) || (application_brings(12) && !application_brings(13))) {
      if (void* library = open_major(12)) return library;
    }
    if (needs_12(gpus.highest)) {
      status->error = intern_formatted(
          segment, "compute capability %d.%d needs CUPTI 12, and no libcupti.so.12 could be loaded",
          gpus.highest / 10, gpus.highest % 10);
      return nullptr;
    }
  }
  for (int major = newest; major >= kOldestMajor; --major) {
    if (void* library = open_major(major)) return library;
  }
  explain_absence(segment, newest);
  return nullptr;
}

}  // namespace

bool open_cupti(Segment& segment) {
  int driver_version = 0;
  driver.cuDriverGetVersion(&driver_version);
  status->driver_version = driver_version;
  void* library = open_loaded_copy();
  if (!library && !(library = open_suitable_copy(segment))) return false;

  cupti.library = library;
  const char* missing = nullptr;
#define MPIPROF_LOAD(name)                                                 \
  cupti.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (!cupti.name) missing = #name;
  MPIPROF_LOAD(cuptiActivityEnableDriverApi)
  missing = nullptr;  // We can do without that one.
  MPIPROF_CUPTI_FUNCTIONS(MPIPROF_LOAD)
#undef MPIPROF_LOAD

  Module module;
  if (find_module(reinterpret_cast<void*>(cupti.cuptiGetVersion), module)) {
    status->cupti_library = segment.intern(module.path);
    cupti.cuptiGetVersion(&status->cupti_version);
  }
  if (missing) status->error = intern_formatted(segment, "it is too old to have %s", missing);
  return !missing;
}

StringId describe_failure(Segment& segment, const char* function, CUptiResult result) {
  const char* name = nullptr;
  cupti.cuptiGetResultString(result, &name);
  return intern_formatted(segment, "%s gave %s (%d)", function, name ? name : "an error", result);
}

bool succeeded(const char* function, CUptiResult result, StringId& error) {
  if (result != CUPTI_SUCCESS) error = describe_failure(*Segment::get(), function, result);
  return result == CUPTI_SUCCESS;
}

}  // namespace mpiprof::cuda
