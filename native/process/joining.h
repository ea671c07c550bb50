// A rank that a launcher unknown to us has started has no keeper. It gets one here.
#pragma once

namespace mpiprof {

// If this process is such a rank, starts it again under a keeper, and does not return. Call it
// before any of the program's code has run.
void join_as_new_rank();

}  // namespace mpiprof
