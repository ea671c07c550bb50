// CUPTI's activity records, turned into our totals and events.
#pragma once

#include <cupti.h>

namespace mpiprof::cuda {

CUptiResult enable_records_of_driver_calls();

// Measures the offset from CUPTI's clock, the wall clock, to ours. CUPTI could be given our clock
// instead, but some versions then zero the times of kernels.
void align_clock();

void add_records(uint8_t* buffer, size_t used);

}  // namespace mpiprof::cuda
