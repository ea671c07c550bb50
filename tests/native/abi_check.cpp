// Prints each way in which native/mpi/abi.h differs from this MPI's own header.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>

#include "mpi/abi.h"

using namespace mpiprof::mpi;

#define CHECK(claim) \
  if (!(claim)) std::puts(#claim)

template <typename Real>
bool same(Predefined ours, Real real) {
  return (ours.symbol ? Handle(dlsym(RTLD_DEFAULT, ours.symbol)) : ours.value) == Handle(real);
}

int main() {
#if defined(MPI_ABI_VERSION)
  const Abi& abi = kStandard;
#elif defined(OPEN_MPI)
  const Abi& abi = kOpenMpi;
#else
  const Abi& abi = kMpich;
#endif
  CHECK(abi.handle_bytes == sizeof(MPI_Comm) && abi.handle_bytes == sizeof(MPI_Datatype));
  CHECK(abi.handle_bytes == sizeof(MPI_Request) && abi.handle_bytes == sizeof(MPI_Message));
  CHECK(abi.any_source == MPI_ANY_SOURCE);
  CHECK(abi.proc_null == MPI_PROC_NULL);
  CHECK(abi.root == MPI_ROOT);
  CHECK(abi.in_place == intptr_t(MPI_IN_PLACE));
  CHECK(abi.status_ignore == intptr_t(MPI_STATUS_IGNORE));
  CHECK(abi.status_ignore == intptr_t(MPI_STATUSES_IGNORE));
  CHECK(abi.status_bytes == sizeof(MPI_Status) && abi.status_bytes <= kLargestStatus);
  CHECK(abi.status_source_offset == offsetof(MPI_Status, MPI_SOURCE));
  CHECK(abi.status_tag_offset == offsetof(MPI_Status, MPI_TAG));
  CHECK(same(abi.comm_world, MPI_COMM_WORLD));
  CHECK(same(abi.comm_self, MPI_COMM_SELF));
  CHECK(same(abi.comm_null, MPI_COMM_NULL));
  CHECK(same(abi.byte, MPI_BYTE));
  CHECK(kSuccess == MPI_SUCCESS);
  CHECK(abi.any_tag == MPI_ANY_TAG);
  CHECK(kUndefined == MPI_UNDEFINED);
  CHECK(abi.thread_multiple == MPI_THREAD_MULTIPLE);
  CHECK(abi.cartesian == MPI_CART && abi.graph == MPI_GRAPH);
  CHECK(same(abi.no_op, MPI_NO_OP));
  CHECK(kLongestVersion >= MPI_MAX_LIBRARY_VERSION_STRING);
  int version, subversion;
  return MPI_Get_version(&version, &subversion);
}
