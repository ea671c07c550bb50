#include "counters/hazards.h"

#include <mutex>

#include "counters/functions.h"

namespace mpiprof::counters {
namespace {

// An event after the work, since the stream may be destroyed while that still runs.
struct Watch {
  CUcontext context;
  uintptr_t stream;
  CUevent event;
  bool is_pending;
  Watch* next;
};

Mutex mutex;
Watch* watches;
int open_captures;
bool has_unwatched_work;

Watch* watch_for(CUcontext context, uintptr_t stream) {
  Watch* idle = nullptr;
  for (Watch* watch = watches; watch; watch = watch->next) {
    if (watch->context != context) continue;
    if (watch->stream == stream) return watch;
    if (!watch->is_pending) idle = watch;
  }
  if (idle) return idle->stream = stream, idle;
  CUevent event;
  if (functions.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return nullptr;
  Watch* made = create<Watch>(context, stream, event, false, watches);
  return made ? watches = made : nullptr;
}

}  // namespace

void note_capture(int change) { __atomic_fetch_add(&open_captures, change, __ATOMIC_ACQ_REL); }
bool is_any_capture_open() { return observe(open_captures) > 0; }

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return is_any_capture_open() &&
         (functions.cuStreamIsCapturing(stream, &capture) != CUDA_SUCCESS ||
          capture != CU_STREAM_CAPTURE_STATUS_NONE);
}

void note_work_that_may_wait(CUcontext context, CUstream stream) {
  const uintptr_t key = stream == CU_STREAM_PER_THREAD ? pthread_self() : uintptr_t(stream);
  std::lock_guard lock(mutex);
  Watch* watch = watch_for(context, key);
  if (watch && functions.cuEventRecord(watch->event, stream) == CUDA_SUCCESS) {
    watch->is_pending = true;
  } else {
    has_unwatched_work = true;
  }
}

bool is_waiting_work_in_flight() {
  std::lock_guard lock(mutex);
  for (Watch* watch = watches; watch; watch = watch->next) {
    if (watch->is_pending && functions.cuEventQuery(watch->event) == CUDA_ERROR_NOT_READY)
      return true;
    watch->is_pending = false;
  }
  return has_unwatched_work;
}

void forget_hazards_of(CUcontext context) {
  std::lock_guard lock(mutex);
  for (Watch** link = &watches; *link;) {
    if ((*link)->context == context) {
      std::free(std::exchange(*link, (*link)->next));
    } else {
      link = &(*link)->next;
    }
  }
}

}  // namespace mpiprof::counters
