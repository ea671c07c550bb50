#include "counters/functions.h"

#include <dlfcn.h>

#include <cstdio>

#include "cuda/cupti_library.h"
#include "ring/modules.h"

namespace mpiprof::counters {
namespace {

// libcupti asks for it by its bare name, and would take another version's or find none.
void load_host_library_beside_cupti() {
  Module module;
  if (!find_module(reinterpret_cast<void*>(cuda::cupti.cuptiGetVersion), module)) return;
  const char* slash = std::strrchr(module.path, '/');
  char path[PATH_MAX + 32];
  std::snprintf(path, sizeof path, "%.*s/libnvperf_host.so", int(slash ? slash - module.path : 0),
                module.path);
  if (!dlopen(path, RTLD_LAZY)) dlerror();
}

}  // namespace

bool load_functions() {
  const char* missing = nullptr;
  void* library = cuda::cupti.library;
#define MPIPROF_LOAD(name)                                                     \
  functions.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (!functions.name) missing = #name;
  MPIPROF_PROFILER_FUNCTIONS(MPIPROF_LOAD)
#undef MPIPROF_LOAD
  if (missing) deny(Denial::kOldCupti, segment->intern(missing));
  if (!missing) load_host_library_beside_cupti();
  return !missing;
}

void deny(Denial cause, StringId detail) {
  if (is_denied()) return;
  status->detail = detail;
  publish(status->denial, cause);
}

void deny_for_lack_of_memory() { deny(Denial::kError, segment->intern("there was no memory")); }

bool succeeded(const char* function, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return true;
  const bool forbidden = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
                         result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES;
  const bool held =
      result == CUPTI_ERROR_HARDWARE_BUSY || result == CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED;
  deny(forbidden ? Denial::kPermission
       : held    ? Denial::kBusy
                 : Denial::kError,
       cuda::describe_failure(*segment, function, result));
  return false;
}

}  // namespace mpiprof::counters
