// Turning kernel records off around a pass. Tracing adds instructions to a kernel: with it on, a
// pass counts no FLOPs, and gives too high an SM %.
#pragma once

#include <cuda.h>

namespace mpiprof::counters {

void note_context_with_work(CUcontext context);
void forget_context_with_work(CUcontext context);

// Records are turned off for the whole process, and a kernel that still runs then may seem to end
// only when they are turned on again. Gives whether every context but `current` has run empty.
bool synchronize_other_contexts(CUcontext current);

// Only one thread at a time may use these. The first gives whether kernel records are now off.
bool pause_trace();
void resume_trace();

}  // namespace mpiprof::counters
