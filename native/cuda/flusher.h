// The thread that makes CUPTI hand over its buffers.
#pragma once

#include <cstdint>

namespace mpiprof::cuda {

bool start_flusher();

// An unforced flush, now. It waits until the deadline at most.
void flush_what_has_finished(int64_t deadline_ns);

// Forced flushes, which give up at a deadline so that a stuck CUPTI cannot hold the job. They cost
// the times of kernels still running, and so are only for when those are about to be lost anyway.
// Both do nothing in a process that is not tracing, such as a forked child.
void flush_everything(int64_t deadline_ns);
void flush_for_the_last_time(int64_t deadline_ns);

}  // namespace mpiprof::cuda
