// The double of NVML, for a machine with one GPU on which no process computes.
#include "driver.h"

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void**) { return index; }
int nvmlDeviceGetComputeRunningProcesses_v3(void*, unsigned* count, void*) { return *count = 0; }

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = gpu_double::capability() / 10;
  *minor = gpu_double::capability() % 10;
  return 0;
}
}
