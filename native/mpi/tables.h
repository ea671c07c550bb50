// What all of a process's threads share about MPI.
#pragma once

#include "mpi/requests.h"

namespace mpiprof::mpi {

struct Tables {
  // Guards these tables and the communicators. Never held across the application's own call, and
  // not taken at all once MPI has said that threads do not overlap.
  Mutex mutex;
  bool shared_by_threads = true;

  PendingTable requests;
  PendingTable messages;
  uint32_t requests_started = 0;
};

inline Tables tables;

}  // namespace mpiprof::mpi
