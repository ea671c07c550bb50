// The entry point that the CUDA driver calls from cuInit, named by CUDA_INJECTION64_PATH.
#include <cerrno>
#include <iterator>

#include "counters/counters.h"
#include "cuda/activity.h"
#include "cuda/cupti_library.h"
#include "cuda/flusher.h"
#include "cuda/waiting.h"
#include "ring/clock.h"

namespace mpiprof::cuda {
namespace {

constexpr int64_t kFlushDeadlineNs = 5 * kSecond;

Segment* segment;

bool succeeded(const char* function, CUptiResult result, StringId& error) {
  if (result != CUPTI_SUCCESS) error = describe_failure(*segment, function, result);
  return result == CUPTI_SUCCESS;
}

#define MPIPROF_TRY(error, function, ...) succeeded(#function, cupti.function(__VA_ARGS__), error)

// CUPTI takes this only once the driver has started, which it has not during injection.
void trace_migrations() {
  constexpr auto kScope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
  CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
      {kScope, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, 0, 1},
      {kScope, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, 0, 1},
      {kScope, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD, 0, 1},
  };
  StringId& error = status->unified_memory_error;
  if (MPIPROF_TRY(error, cuptiActivityConfigureUnifiedMemoryCounter, counters,
                  std::size(counters))) {
    MPIPROF_TRY(error, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  }
}

struct Callback {
  CUpti_CallbackDomain domain;
  CUpti_CallbackId id;
};

constexpr Callback kCallbacks[] = {
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED},
    {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020},
    // The runtime's cudaProfilerStart and cudaProfilerStop call these.
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStart},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop},
};

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
      return counters::on_context_end(static_cast<const CUpti_ResourceData*>(data)->context);
    static bool had_context;
    if (!__atomic_exchange_n(&had_context, true, __ATOMIC_RELAXED)) trace_migrations();
    return;
  }
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    note_waiting_call(id, call);
    counters::on_driver_call(id, call);
  }
  if (call.callbackSite != CUPTI_API_ENTER) return;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
    flush_everything(now_ns() + kFlushDeadlineNs);  // cudaDeviceReset discards what is buffered.
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop) {
    segment->window().stop_capture(call.correlationId);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart &&
             segment->window().start_capture(call.correlationId) && !status->first_capture_ns) {
    status->first_capture_ns = now_ns();
  }
}

bool start_tracing() {
  StringId& error = status->error;
  // Subscribing is also what stops a later tool from silently taking the activity buffers.
  CUpti_SubscriberHandle subscriber;
  const CUptiResult subscribed = cupti.cuptiSubscribe(&subscriber, on_callback, nullptr);
  if (subscribed == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    status->state = CudaState::kConflict;
  if (!succeeded("cuptiSubscribe", subscribed, error)) return false;

  align_clock();
  // The kind of thread id must be chosen before any activity is enabled.
  if (!MPIPROF_TRY(error, cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) ||
      !MPIPROF_TRY(error, cuptiActivityRegisterCallbacks, give_buffer, take_buffer)) {
    return false;
  }
  for (auto kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET}) {
    if (!MPIPROF_TRY(error, cuptiActivityEnable, kind)) return false;
  }
  if (!succeeded("cuptiActivityEnableDriverApi", enable_driver_calls(), error)) return false;
  for (const auto& [domain, id] : kCallbacks) {
    if (!MPIPROF_TRY(error, cuptiEnableCallback, 1, subscriber, domain, id)) return false;
  }

  watch_waiting_calls(subscriber);

  if (!start_flusher()) {
    error = segment->intern("no thread could be started to flush its buffers");
    return false;
  }
  std::atexit([] { flush_for_the_last_time(now_ns() + kFlushDeadlineNs); });
  counters::start(*segment, subscriber);
  return true;
}

}  // namespace

// Always succeeds: whatever goes wrong is ours to report, and the job goes on.
MPIPROF_EXPORT int InitializeInjection() {
  // The MPS daemons that a wrapper script starts inherit our settings, and are not the job's.
  if (status || std::strstr(program_invocation_short_name, "nvidia-cuda-mps")) return 1;
  segment = Segment::get();
  status = segment ? segment->add(CudaCell{}) : nullptr;
  if (status && open_cupti(*segment) && start_tracing()) status->state = CudaState::kTracing;
  return 1;
}

}  // namespace mpiprof::cuda
