/* The C half of nek_like.f. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include "device_work.h"

static MPI_Comm comm;
static int rank, size;

void gs_setup_(const MPI_Fint* fortran_comm) {
  comm = MPI_Comm_f2c(*fortran_comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  device_start();
}

void gs_op_(double* values, const int* count) {
  double theirs[100], one = 1, sum;
  MPI_Request requests[2];
  MPI_Status statuses[2];
  device_copy_to_host();
  MPI_Irecv(theirs, *count, MPI_DOUBLE, MPI_ANY_SOURCE, 5, comm, &requests[0]);
  MPI_Isend(values, *count, MPI_DOUBLE, (rank + 1) % size, 5, comm, &requests[1]);
  MPI_Waitall(2, requests, statuses);
  MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
}

void axhelm_(void) { device_axhelm(0, 2000); }
void device_wait_(void) { device_synchronize(); }
void range_push_(void) { nvtxRangePushA("step"); }
void range_pop_(void) { nvtxRangePop(); }
