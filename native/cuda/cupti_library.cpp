#include "cuda/cupti_library.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "ring/modules.h"

namespace mpiprof::cuda {
namespace {

// CUPTI 12 is the oldest whose records we can read.
constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

template <typename... Values>
StringId intern_formatted(Segment& segment, const char* format, Values... values) {
  char text[1024];
  std::snprintf(text, sizeof text, format, values...);
  return segment.intern(text);
}

int driver_version() {
  int version = 0;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    void* get_version = dlsym(driver, "cuDriverGetVersion");
    if (get_version) reinterpret_cast<decltype(&cuDriverGetVersion)>(get_version)(&version);
  }
  return version;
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

// What the user has set comes ahead of what the system has in its loader's cache.
void* open_major(int major) {
  char path[PATH_MAX];
  for (const char* variable : {"LD_LIBRARY_PATH", kCuptiPathVariable}) {
    for (const char* rest = std::getenv(variable); rest && *rest;) {
      const int length = std::strcspn(rest, ":");
      std::snprintf(path, sizeof path, "%.*s/libcupti.so.%d", length, rest, major);
      if (void* library = dlopen(path, RTLD_LAZY)) return library;
      rest += length + (rest[length] == ':');
    }
  }
  std::snprintf(path, sizeof path, "libcupti.so.%d", major);
  return dlopen(path, RTLD_LAZY);
}

}  // namespace

bool open_cupti(Segment& segment, CudaCell& status) {
  status.driver_version = driver_version();
  // A CUPTI needs a driver of its own major version or a later one.
  const int newest = status.driver_version ? status.driver_version / 1000 : kNewestMajor;
  void* library = open_loaded_copy();
  for (int major = newest; !library && major >= kOldestMajor; --major) library = open_major(major);
  if (!library) {
    dlerror();
    status.error = intern_formatted(segment, "no libcupti.so.%d could be loaded", newest);
    return false;
  }

  const char* missing = nullptr;
#define MPIPROF_LOAD(name)                                                 \
  cupti.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (!cupti.name) missing = #name;
  MPIPROF_CUPTI_FUNCTIONS(MPIPROF_LOAD)
#undef MPIPROF_LOAD

  Module module;
  if (find_module(reinterpret_cast<void*>(cupti.cuptiGetVersion), module)) {
    status.cupti_library = segment.intern(module.path);
    cupti.cuptiGetVersion(&status.cupti_version);
  }
  if (missing) status.error = intern_formatted(segment, "it is too old to have %s", missing);
  return !missing;
}

StringId describe_failure(Segment& segment, const char* function, CUptiResult result) {
  const char* name = nullptr;
  cupti.cuptiGetResultString(result, &name);
  return intern_formatted(segment, "%s gave %s (%d)", function, name ? name : "an error", result);
}

}  // namespace mpiprof::cuda
