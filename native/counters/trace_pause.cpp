#include "counters/trace_pause.h"

#include <mutex>

#include "counters/counters.h"
#include "counters/functions.h"
#include "cuda/cupti_library.h"
#include "cuda/flusher.h"
#include "ring/clock.h"

namespace mpiprof::counters {
namespace {

constexpr auto kKernels = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
// Before CUDA 13.0 Update 1, turning kernel records off could deadlock.
constexpr uint32_t kFirstVersionToPause = 130001;

Mutex mutex;
FlatMap<CUcontext> contexts;
bool is_paused, has_flush_stalled;

bool can_pause() {
  return !is_only() && !has_flush_stalled && cuda::status->cupti_version >= kFirstVersionToPause;
}

CUcontext take_context() {
  std::lock_guard lock(mutex);
  CUcontext taken = nullptr;
  contexts.for_each([&](CUcontext context) { taken = context; });
  contexts.erase({uintptr_t(taken)});
  return taken;
}

}  // namespace

void note_context_with_work(CUcontext context) {
  std::lock_guard lock(mutex);
  CUcontext* place = context ? contexts.find_or_add({uintptr_t(context)}) : nullptr;
  if (place) *place = context;
}

void forget_context_with_work(CUcontext context) {
  std::lock_guard lock(mutex);
  contexts.erase({uintptr_t(context)});
}

bool synchronize_other_contexts(CUcontext current) {
  if (!can_pause()) return true;
  while (CUcontext context = take_context()) {
    if (context != current && driver.cuCtxSynchronize_v2(context) != CUDA_SUCCESS) return false;
  }
  return true;
}

bool pause_trace() {
  if (is_only()) return true;
  cuda::hold_periodic_flushes(true);
  // This also waits for a periodic flush that had begun.
  if (!has_flush_stalled)
    has_flush_stalled = !cuda::flush_what_has_finished(now_ns() + cuda::kFlushDeadlineNs);
  return is_paused = can_pause() && functions.cuptiActivityDisable(kKernels) == CUPTI_SUCCESS;
}

void resume_trace() {
  if (std::exchange(is_paused, false) &&
      !succeeded("cuptiActivityEnable", cuda::cupti.cuptiActivityEnable(kKernels))) {
    status->trace_lost = 1;
  }
  cuda::hold_periodic_flushes(false);
}

}  // namespace mpiprof::counters
