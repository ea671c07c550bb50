// CUPTI's activity records, turned into our totals and events.
#pragma once

#include <cupti.h>

namespace mpiprof::cuda {

// Asks for records of the driver calls that start GPU work or wait for it. The runtime's calls
// are made of these, so they show too.
CUptiResult enable_driver_calls();

// Measures the offset from CUPTI's clock, the wall clock, to ours. CUPTI could be given our clock
// instead, but some versions then zero the times of kernels.
void align_clock();

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records);
void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t used);

}  // namespace mpiprof::cuda
