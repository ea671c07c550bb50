#include "cuda/cupti_library.h"

#include <dlfcn.h>
#include <unistd.h>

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

// Tries each folder's libcupti of a major version, until `accept` says yes.
template <typename Accept>
bool search_folders(int major, Accept accept) {
  char path[PATH_MAX];
  for (const char* variable : {"LD_LIBRARY_PATH", kCuptiPathVariable}) {
    for (const char* rest = std::getenv(variable); rest && *rest;) {
      const int length = std::strcspn(rest, ":");
      std::snprintf(path, sizeof path, "%.*s/libcupti.so.%d", length, rest, major);
      if (accept(path)) return true;
      rest += length + (rest[length] == ':');
    }
  }
  return false;
}

// What the user has set comes ahead of what the system has in its loader's cache.
void* open_major(int major) {
  void* library = nullptr;
  if (search_folders(major, [&](const char* path) { return library = dlopen(path, RTLD_LAZY); })) {
    return library;
  }
  char name[32];
  std::snprintf(name, sizeof name, "libcupti.so.%d", major);
  return dlopen(name, RTLD_LAZY);
}

void explain_absence(Segment& segment, int driver_major) {
  dlerror();
  status->error = intern_formatted(segment, "no libcupti.so.%d could be loaded", driver_major);
  for (int major = driver_major + 1; major <= kNewestMajor; ++major) {
    search_folders(major, [&](const char* path) {
      if (access(path, F_OK) != 0) return false;
      status->cupti_library = segment.intern(path);
      status->error = intern_formatted(segment, "CUPTI %d is too new for the driver", major);
      return true;
    });
  }
}

}  // namespace

bool open_cupti(Segment& segment) {
  status->driver_version = driver_version();
  // A CUPTI needs a driver of its own major version or a later one.
  const int newest = status->driver_version ? status->driver_version / 1000 : kNewestMajor;
  void* library = open_loaded_copy();
  for (int major = newest; !library && major >= kOldestMajor; --major) library = open_major(major);
  if (!library) {
    explain_absence(segment, newest);
    return false;
  }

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

}  // namespace mpiprof::cuda
