#include "cuda/compute_capability.h"

#include <dlfcn.h>

#include <algorithm>

namespace mpiprof::cuda {
namespace {

// NVML's header comes in none of the wheels that the build uses. Its functions give 0 for success.
template <typename... Arguments>
bool call(void* nvml, const char* name, Arguments... arguments) {
  void* function = dlsym(nvml, name);
  return function && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

Capabilities compute_capabilities() {
  Capabilities found;
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (!nvml || !call(nvml, "nvmlInit_v2")) return found;
  unsigned count = 0;
  call(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    void* gpu = nullptr;
    int major = 0, minor = 0;
    if (!call(nvml, "nvmlDeviceGetHandleByIndex_v2", index, &gpu) ||
        !call(nvml, "nvmlDeviceGetCudaComputeCapability", gpu, &major, &minor)) {
      continue;
    }
    const int capability = 10 * major + minor;
    found.lowest = found.lowest ? std::min(found.lowest, capability) : capability;
    found.highest = std::max(found.highest, capability);
  }
  call(nvml, "nvmlShutdown");
  return found;
}

}  // namespace mpiprof::cuda
