#include "mpi/abort.h"

#include "cuda/flusher.h"
#include "ring/clock.h"
#include "ring/segment.h"

namespace mpiprof::mpi {

void announce_abort(int code) {
  constexpr int64_t kGraceNs = 200 * kMillisecond;
  Segment* segment = Segment::get();
  // Fortran's MPI_Abort may call C's.
  if (!segment || segment->process().abort_ns) return;
  const int64_t start_ns = now_ns();
  segment->process().abort_code = code;
  publish(segment->process().abort_ns, start_ns);
  cuda::flush_for_the_last_time(start_ns + kGraceNs / 2);
  segment->wait_until_shipped(start_ns + kGraceNs);
}

}  // namespace mpiprof::mpi
