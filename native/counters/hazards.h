// When the GPU must not be waited for: during graph capture, which a wait would break, and while
// work is in flight that may itself be waiting for another rank.
#pragma once

#include <cuda.h>

namespace mpiprof::counters {

void note_capture(int change);
bool is_any_capture_open();
bool is_capturing(CUstream stream);

// Call it once such work has been put on a stream.
void note_work_that_may_wait(CUcontext context, CUstream stream);
bool is_waiting_work_in_flight();

void forget_hazards_of(CUcontext context);

}  // namespace mpiprof::counters
