// The compute capability of this machine's GPUs. CUDA cannot be asked while it injects us.
#pragma once

namespace mpiprof::cuda {

// As 75 for 7.5. Both are 0 where NVML cannot say.
struct Capabilities {
  int lowest = 0, highest = 0;
};

Capabilities compute_capabilities();

}  // namespace mpiprof::cuda
