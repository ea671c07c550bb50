// The rest of the driver's API that `doctor --self-test` calls. No kernel runs: each lasts as long
// as the one with the same work did on an H100, whose counter image the tests give it.
#include <unistd.h>

#include "streams.h"

using namespace gpu_double;

namespace {

const std::map<std::string, int64_t> kDurationsNs = {
    {"triad", 258'000}, {"fma_chain", 73'000}, {"graph_node", 1500}};

constexpr CUdeviceptr kFirstAddress = 1ull << 40;  // Each kernel writes to the first array.

int64_t copy_ns(size_t bytes) { return 1000 + bytes / 1000; }

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  start();
  *context = handle_of(0);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return context == handle_of(0) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule* module, const void* text) {
  *module = reinterpret_cast<CUmodule>(new std::string(static_cast<const char*>(text)));
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const auto& text = *reinterpret_cast<std::string*>(module);
  if (text.find(".entry " + std::string(name) + "(") == text.npos) return CUDA_ERROR_NOT_FOUND;
  *function = reinterpret_cast<CUfunction>(strdup(name));
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  static CUdeviceptr next = kFirstAddress;
  *memory = std::exchange(next, next + bytes);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  *stream = reinterpret_cast<CUstream>(stream_number(0));
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const char* hangs = std::getenv("CUDA_DOUBLE_HANG");
  while (hangs && (driver().tool || std::strcmp(hangs, "always") == 0)) pause();
  synchronize_stream(uintptr_t(stream));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr, const void*, size_t bytes, CUstream stream) {
  copy({CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, 0, uintptr_t(stream)},
       CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, bytes, copy_ns(bytes),
       true);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void*, CUdeviceptr, size_t bytes, CUstream stream) {
  copy({CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, 0, uintptr_t(stream)},
       CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, bytes, copy_ns(bytes),
       true);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr, CUdeviceptr, size_t bytes, CUstream stream) {
  copy({CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoDAsync_v2, 0, uintptr_t(stream)},
       CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, bytes, copy_ns(bytes),
       false);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD32Async(CUdeviceptr, unsigned, size_t words, CUstream stream) {
  set_memory({CUPTI_DRIVER_TRACE_CBID_cuMemsetD32Async, 0, uintptr_t(stream)}, 4 * words,
             copy_ns(words));
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned,
                        CUstream stream, void** arguments, void**) {
  if (!arguments || *static_cast<CUdeviceptr*>(arguments[0]) != kFirstAddress)
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  const auto* name = reinterpret_cast<const char*>(function);
  launch({CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
          0,
          uintptr_t(stream),
          name,
          {grid_x, grid_y, grid_z},
          {block_x, block_y, block_z}},
         kDurationsNs.at(name));
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  make({CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, 0, uintptr_t(stream)});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph*) {
  make({CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, 0, uintptr_t(stream)});
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec*, CUgraph, unsigned long long) { return CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec, CUstream stream) {
  launch_captured_kernels(uintptr_t(stream));
  return CUDA_SUCCESS;
}
