// When the GPU must not be waited for: during graph capture, which a wait would break, and while
// work is in flight that may itself be waiting for another rank.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace mpiprof::counters {

void note_capture_begun(CUstream stream);
void note_capture_ended(CUstream stream);
bool is_any_capture_open();
bool is_capturing(CUstream stream);

// Call it once such work has been put on a stream.
void note_work_that_may_wait(CUcontext context, CUstream stream);
bool is_waiting_work_in_flight();

// An event tells when such work has ended. Where that fails, as it may inside a callback, the
// program's own next wait tells: for the work that had been noted when that wait began.
uint64_t work_noted_so_far();
void note_context_synchronized(CUcontext context, uint64_t work_noted);
void note_stream_synchronized(CUcontext context, CUstream stream, uint64_t work_noted);

void forget_hazards_of(CUcontext context);

}  // namespace mpiprof::counters
