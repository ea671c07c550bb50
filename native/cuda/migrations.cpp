#include "cuda/migrations.h"

#include <iterator>

#include "cuda/driver_calls.h"

namespace mpiprof::cuda {
namespace {

DriverCalls managed_calls;

}  // namespace

void watch_for_managed_memory() {
  managed_calls.choose_with({"Managed", "Prefetch", "cuMemAdvise"});
  managed_calls.enable_callbacks();
}

void trace_migrations_if_used(CUpti_CallbackId call) {
  static bool has_tried;
  if (!managed_calls.has(call) || __atomic_exchange_n(&has_tried, true, __ATOMIC_RELAXED)) return;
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

}  // namespace mpiprof::cuda
