// Tells a signal sent to the whole rank from one sent to the keeper alone.
//
// Most launchers signal the process group, and forwarding would make a job checkpoint twice. Slurm
// with proctrack/cgroup, and a person with `kill`, signal only the keeper, and not forwarding would
// lose the signal. The signal itself does not say which, but an idle process beside us knows.
#pragma once

#include <sys/types.h>

namespace mpiprof::keeper {

class Witness {
 public:
  Witness();

  bool also_received(int signal);
  void dismiss();

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace mpiprof::keeper
