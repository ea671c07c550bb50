#include "counters/hazards.h"

#include <mutex>

#include "counters/functions.h"

namespace mpiprof::counters {
namespace {

// An event after the work, since the stream may be destroyed while that still runs.
struct Watch {
  CUcontext context;
  uintptr_t stream;
  Watch* next;
  CUevent event = nullptr;
  bool is_event_recorded = false;
  uint64_t pending_work = 0;  // Its number, or 0 once it has ended.
};

Mutex mutex;
Watch* watches;
uint64_t work_noted;
FlatMap<bool> captures;
size_t open_captures;

uintptr_t key_of(CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD) return pthread_self();
  return stream == CU_STREAM_LEGACY ? 0 : uintptr_t(stream);
}

Watch* watch_for(CUcontext context, uintptr_t stream) {
  Watch* idle = nullptr;
  for (Watch* watch = watches; watch; watch = watch->next) {
    if (watch->context != context) continue;
    if (watch->stream == stream) return watch;
    if (!watch->pending_work) idle = watch;
  }
  if (idle) return idle->stream = stream, idle;
  Watch* made = create<Watch>(context, stream, watches);
  return made ? watches = made : nullptr;
}

template <typename Covers>
void end_work(CUcontext context, uint64_t last_work, Covers covers) {
  std::lock_guard lock(mutex);
  for (Watch* watch = watches; watch; watch = watch->next) {
    if (watch->context == context && watch->pending_work <= last_work && covers(*watch))
      watch->pending_work = 0;
  }
}

}  // namespace

void note_capture_begun(CUstream stream) {
  std::lock_guard lock(mutex);
  if (!captures.find_or_add({key_of(stream)})) deny_for_lack_of_memory();
  publish(open_captures, captures.size());
}

void note_capture_ended(CUstream stream) {
  std::lock_guard lock(mutex);
  captures.erase({key_of(stream)});
  publish(open_captures, captures.size());
}

bool is_any_capture_open() { return observe(open_captures); }

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return is_any_capture_open() && (driver.cuStreamIsCapturing(stream, &capture) != CUDA_SUCCESS ||
                                   capture != CU_STREAM_CAPTURE_STATUS_NONE);
}

void note_work_that_may_wait(CUcontext context, CUstream stream) {
  std::lock_guard lock(mutex);
  Watch* watch = watch_for(context, key_of(stream));
  if (!watch) return deny_for_lack_of_memory();
  publish(work_noted, watch->pending_work = work_noted + 1);
  if (!watch->event && driver.cuEventCreate(&watch->event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
    watch->event = nullptr;
  watch->is_event_recorded =
      watch->event && driver.cuEventRecord(watch->event, stream) == CUDA_SUCCESS;
}

bool is_waiting_work_in_flight() {
  std::lock_guard lock(mutex);
  for (Watch* watch = watches; watch; watch = watch->next) {
    if (!watch->pending_work) continue;
    if (!watch->is_event_recorded || driver.cuEventQuery(watch->event) != CUDA_SUCCESS) return true;
    watch->pending_work = 0;
  }
  return false;
}

uint64_t work_noted_so_far() { return observe(work_noted); }

void note_context_synchronized(CUcontext context, uint64_t last_work) {
  end_work(context, last_work, [](const Watch&) { return true; });
}

void note_stream_synchronized(CUcontext context, CUstream stream, uint64_t last_work) {
  end_work(context, last_work, [&](const Watch& watch) { return watch.stream == key_of(stream); });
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
