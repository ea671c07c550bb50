// Tells a signal sent to the whole rank from one sent to the keeper alone.
//
// Most launchers signal the process group, and forwarding would make a job checkpoint twice. Slurm
// with proctrack/cgroup, and a person with `kill`, signal only the keeper, and not forwarding would
// lose the signal. The signal itself does not say which, but an idle process beside us knows.
#pragma once

#include <sys/types.h>

#include "ring/clock.h"

namespace mpiprof::keeper {

// Slurm signals a task's processes one after another.
inline constexpr int64_t kStragglerNs = 50 * kMillisecond;

// Whether this blocked signal is pending, or comes in time.
bool take_pending(int signal, int64_t patience_ns);

class Witness {
 public:
  Witness();

  bool also_received(int signal);
  // True as soon as SIGKILL has been sent to it: it then never runs again to answer.
  bool was_killed();
  void dismiss();

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace mpiprof::keeper
