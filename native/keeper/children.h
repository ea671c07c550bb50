// Starting the application and the short-lived helpers.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include <cstdint>

#include "keeper/options.h"

namespace mpiprof::keeper {

// The signal settings that the launcher gave us, and that the application gets in turn.
struct Inherited {
  // Blocks every signal in the keeper, which takes them with sigwaitinfo.
  static Inherited take_over();

  sigset_t blocked;
  struct sigaction on_child;
};

[[noreturn]] void become_application(const Options& options, const Inherited& inherited);
pid_t start_application(const Options& options, const Inherited& inherited, const char* directory,
                        int64_t start_ns);

// With --gpu-bind, sets CUDA_VISIBLE_DEVICES to what a short-lived helper prints.
void bind_gpu(const Options& options, const char* directory);

// Gives its wait status.
int run_epilogue(const Options& options, const Inherited& inherited);

[[noreturn]] void become_helper(char** command, const char* directory);

// In a child of ours: lets go of the launcher's pipes and sockets, which it waits to see closed.
void keep_only(int input, int other);

// Writes to standard error, which may be a closed pipe.
void say(std::string_view text);

}  // namespace mpiprof::keeper
