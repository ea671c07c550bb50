// What we do when the process starts, and each time that it loads a library.
#include <cerrno>

#include "mpi/interposing.h"
#include "process/joining.h"
#include "ring/loaded_elf.h"
#include "ring/support.h"

extern "C" void __asan_init();

namespace mpiprof {
namespace {

void on_load() {
  static bool has_started;
  const int saved_errno = errno;
  if (!std::exchange(has_started, true)) join_as_new_rank();
  mpi::interpose_on_new_libraries();
  errno = saved_errno;
}

// A program built for gprof has the hook below itself, and calls its own without looking it up.
__attribute__((constructor)) void on_start() {
  for_each_loaded_elf(0, [](LoadedElf& module) {
    if (!*module.path()) module.redefine("__gmon_start__", uintptr_t(on_load));
  });
  on_load();
}

}  // namespace
}  // namespace mpiprof

// Every library calls this hook of gprof's, if it exists, once it is linked and ahead of its
// constructors. Wrapping dlopen instead would change whose search path that uses.
MPIPROF_EXPORT __attribute__((no_sanitize("address"))) void __gmon_start__() {
#ifdef __SANITIZE_ADDRESS__
  __asan_init();  // This runs ahead of our own constructors too.
#endif
  mpiprof::on_load();
}
