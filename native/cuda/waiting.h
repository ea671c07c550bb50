// Leaves in shared memory which driver call a thread waits in, in case it never returns.
#pragma once

#include <cupti.h>

namespace mpiprof::cuda {

void watch_waiting_calls();
void note_waiting_call(CUpti_CallbackId id, const CUpti_CallbackData& call);

}  // namespace mpiprof::cuda
