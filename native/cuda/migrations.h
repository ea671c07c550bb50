// Tracing unified memory's migrations. Not every machine can, and most programs have none, so it
// begins when the program first uses managed memory.
#pragma once

#include <cupti.h>

namespace mpiprof::cuda {

void watch_for_managed_memory();
void trace_migrations_if_used(CUpti_CallbackId call);

}  // namespace mpiprof::cuda
