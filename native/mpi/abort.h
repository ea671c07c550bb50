#pragma once

namespace mpiprof::mpi {

// Records the code given to MPI_Abort, and gives the agent a moment to send it: the launcher
// kills every rank next, often before any keeper has seen an exit.
void announce_abort(int code);

}  // namespace mpiprof::mpi
