// Python's multiprocessing, among others, ends a forked worker with _exit, which runs no exit
// handler. Its last GPU records would die in CUPTI's buffers.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cuda/flusher.h"
#include "ring/clock.h"
#include "ring/support.h"

namespace mpiprof::cuda {
namespace {

// Short, because the caller may be a signal handler that has interrupted CUPTI itself.
constexpr int64_t kPatienceNs = kSecond;

void (*next_exit)(int);

// Ahead of time: dlsym is not safe in a signal handler, or after vfork.
__attribute__((constructor)) void find_next_exit() {
  next_exit = reinterpret_cast<void (*)(int)>(dlsym(RTLD_NEXT, "_exit"));
}

[[noreturn]] void flush_and_exit(int status) {
  flush_for_the_last_time(now_ns() + kPatienceNs);
  if (next_exit) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace
}  // namespace mpiprof::cuda

MPIPROF_EXPORT void _exit(int status) { mpiprof::cuda::flush_and_exit(status); }
MPIPROF_EXPORT void _Exit(int status) noexcept { mpiprof::cuda::flush_and_exit(status); }
