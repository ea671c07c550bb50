// The thread that makes CUPTI hand over its buffers.
#pragma once

#include "ring/clock.h"

namespace mpiprof::cuda {

inline constexpr int64_t kFlushDeadlineNs = 5 * kSecond;

bool start_flusher();

// An unforced flush, now. Gives whether it was done by the deadline.
bool flush_what_has_finished(int64_t deadline_ns);

// While they are held, a flush is made only on request.
void hold_periodic_flushes(bool held);

// Forced flushes, which give up at a deadline so that a stuck CUPTI cannot hold the job. They cost
// the times of kernels still running, and so are only for when those are about to be lost anyway.
// All do nothing in a process that is not tracing, such as a forked child.
void flush_everything(int64_t deadline_ns);
void flush_for_the_last_time(int64_t deadline_ns);
void force_next_flush();  // Does not wait.

}  // namespace mpiprof::cuda
