// The keeper's hold on the agent. One that dies is replaced, and the next goes on from what is in
// shared memory.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "keeper/options.h"

namespace mpiprof::keeper {

class Agent {
 public:
  // Returns when the agent says that it is watching, or after 2 s.
  Agent(const Options& options, const char* directory, int directory_lock);

  void replace_if_dead();
  // Lets it finish, and gives its exit status, or -1 if it needs longer.
  int dismiss(int64_t patience_ns);

 private:
  void start();
  void report_failure() const;
  bool has_ended();

  const Options& options_;
  const char* const directory_;
  const int directory_lock_;
  pid_t pid_ = -1;
  int lifeline_ = -1;  // The agent finishes when this closes, also if the keeper is killed.
  int exit_status_ = -1;
  int starts_ = 0;
};

}  // namespace mpiprof::keeper
