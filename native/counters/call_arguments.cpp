#include "counters/call_arguments.h"

#include "cuda/driver_calls.h"

namespace mpiprof::counters {
namespace {

constexpr std::pair<std::string_view, Role> kRoles[] = {
    {"cuLaunchKernel", Role::kLaunch},
    {"cuLaunchKernelEx", Role::kLaunchEx},
    {"cuLaunchCooperativeKernel", Role::kCooperative},
    {"cuGraphLaunch", Role::kGraph},
    {"cuStreamWaitValue32", Role::kWait},
    {"cuStreamWaitValue64", Role::kWait},
    {"cuStreamBatchMemOp", Role::kWait},
    {"cuLaunchHostFunc", Role::kWait},
    {"cuStreamAddCallback", Role::kWait},
    {"cuWaitExternalSemaphoresAsync", Role::kSemaphoreWait},
    {"cuStreamBeginCapture", Role::kBeginCapture},
    {"cuStreamBeginCaptureToGraph", Role::kBeginCapture},
    {"cuStreamBeginRecaptureToGraph", Role::kBeginCapture},
    {"cuStreamBeginCaptureToCig", Role::kBeginCapture},
    {"cuStreamEndCapture", Role::kEndCapture},
    {"cuStreamEndCaptureToCig", Role::kEndCapture},
    {"cuCtxSynchronize", Role::kContextSynchronize},
    {"cuStreamSynchronize", Role::kStreamSynchronize},
};

Role roles[cuda::kDriverCallIds];

void read_launch(const CUlaunchConfig& config, Arguments& read) {
  read.stream = config.hStream;
  read.dimensions = {{config.gridDimX, config.gridDimY, config.gridDimZ},
                     {config.blockDimX, config.blockDimY, config.blockDimZ}};
  for (unsigned index = 0; config.attrs && index < config.numAttrs; ++index) {
    const CUlaunchAttribute& attribute = config.attrs[index];
    read.is_cooperative |=
        attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative;
  }
}

}  // namespace

CUptiResult enable_callbacks_with_a_role() {
  for (uint32_t id = 1; id < cuda::kDriverCallIds; ++id) {
    for (const auto& [function, role] : kRoles) {
      if (cuda::function_of(id) != function) continue;
      roles[id] = role;
      const CUptiResult result = cuda::cupti.cuptiEnableCallback(1, cuda::cupti.subscriber,
                                                                 CUPTI_CB_DOMAIN_DRIVER_API, id);
      if (result != CUPTI_SUCCESS) return result;
    }
  }
  return CUPTI_SUCCESS;
}

Role role_of(CUpti_CallbackId id) { return id < cuda::kDriverCallIds ? roles[id] : Role::kNone; }

Arguments read_arguments(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Role role = roles[id];
  const void* given = call.functionParams;
  Arguments read{call.context, nullptr, {}, role == Role::kCooperative};
  if (role == Role::kLaunchEx) {
    if (auto* config = static_cast<const cuLaunchKernelEx_params*>(given)->config)
      read_launch(*config, read);
  } else if (launches_kernel(role)) {
    // The cooperative form has the same ones, less the last.
    const auto* launch = static_cast<const cuLaunchKernel_params*>(given);
    read_launch({launch->gridDimX, launch->gridDimY, launch->gridDimZ, launch->blockDimX,
                 launch->blockDimY, launch->blockDimZ, 0, launch->hStream, nullptr, 0},
                read);
  } else if (role == Role::kGraph) {
    read.stream = static_cast<const cuGraphLaunch_params*>(given)->hStream;
  } else if (role == Role::kSemaphoreWait) {
    read.stream = static_cast<const cuWaitExternalSemaphoresAsync_params*>(given)->stream;
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2) {
    if (CUcontext named = static_cast<const cuCtxSynchronize_v2_params*>(given)->ctx)
      read.context = named;
  } else if (role != Role::kContextSynchronize) {
    read.stream = *static_cast<const CUstream*>(given);
  }
  if (!read.stream && std::strstr(cuda::driver_call_names[id], "_ptsz"))
    read.stream = CU_STREAM_PER_THREAD;
  return read;
}

}  // namespace mpiprof::counters
