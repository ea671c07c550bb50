// The memory that CUPTI writes its activity records to.
#pragma once

#include <cupti.h>

namespace mpiprof::cuda {

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records);
void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t used);

// Flushes until the work that is queued now has ended and been handed over. Unlike the driver's
// ways to wait for the GPU, this one has a deadline.
void wait_for_queued_work(int64_t deadline_ns);

}  // namespace mpiprof::cuda
