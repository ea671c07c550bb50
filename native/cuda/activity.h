// CUPTI's activity records, turned into our totals and events.
#pragma once

#include <cupti.h>

#include "ring/records.h"

namespace mpiprof::cuda {

// Ids are looked up by name, so calls that a later CUPTI adds are found too.
inline constexpr uint32_t kDriverCallIds = 2048;

// Asks for records of the driver calls that start GPU work or wait for it. The runtime's calls
// are made of these, so they show too.
CUptiResult enable_driver_calls();

// Measures the offset from CUPTI's clock, the wall clock, to ours. CUPTI could be given our clock
// instead, but some versions then zero the times of kernels.
void align_clock();

// For a launch that was made while kernels were not traced.
void add_measured_launch(StringId mangled, uint32_t device, const uint32_t* grid,
                         const uint32_t* block, uint32_t correlation, int64_t start_ns);

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records);
void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t used);

}  // namespace mpiprof::cuda
