#include "cuda/driver_library.h"

#include <dlfcn.h>

namespace mpiprof::cuda {
namespace {

template <typename... Arguments>
void load(void* library, const char* name, CUresult (*&function)(Arguments...)) {
  function = reinterpret_cast<CUresult (*)(Arguments...)>(library ? dlsym(library, name) : nullptr);
  if (!function) function = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

}  // namespace

void load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define MPIPROF_LOAD(name) load(library, #name, driver.name);
  MPIPROF_DRIVER_FUNCTIONS(MPIPROF_LOAD)
#undef MPIPROF_LOAD
  load(library, "cuDeviceGetUuid", driver.get_whole_gpus_uuid);
}

}  // namespace mpiprof::cuda
