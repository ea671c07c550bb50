// The functions of libcuda that we call. The driver that injects us has loaded it.
#pragma once

#include <cuda.h>

namespace mpiprof::cuda {

#define MPIPROF_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetDevice)                 \
  X(cuCtxSynchronize)               \
  X(cuCtxSynchronize_v2)            \
  X(cuDeviceGetAttribute)           \
  X(cuDeviceGetName)                \
  X(cuDeviceGetUuid_v2)             \
  X(cuDeviceTotalMem_v2)            \
  X(cuDriverGetVersion)             \
  X(cuEventCreate)                  \
  X(cuEventQuery)                   \
  X(cuEventRecord)                  \
  X(cuStreamIsCapturing)

// One that this driver lacks gives CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
#define MPIPROF_MEMBER(name) decltype(&::name) name;
  MPIPROF_DRIVER_FUNCTIONS(MPIPROF_MEMBER)
#undef MPIPROF_MEMBER
  decltype(&::cuDeviceGetUuid_v2)
      get_whole_gpus_uuid;  // Of which the device may be a MIG instance.
};

inline Driver driver;

void load_driver();

}  // namespace mpiprof::cuda
