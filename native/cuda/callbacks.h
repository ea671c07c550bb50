// CUPTI's callbacks, handed to whatever needs them.
#pragma once

namespace mpiprof::cuda {

// This is also what stops a later tool from silently taking the activity buffers.
bool subscribe();

}  // namespace mpiprof::cuda
