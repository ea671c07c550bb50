// At the exit: whether MPI was used by a way that no wrapper is on.
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "mpi/interposing.h"
#include "mpi/library.h"
#include "ring/loaded_elf.h"

namespace mpiprof::mpi {
namespace {

// As when the program and its MPI are linked into one shared library.
bool was_started_unseen() {
  if (observe(detail::recognition) != detail::Recognition::kNotTried) return false;
  uintptr_t initialized = 0;  // Not by dlopen, which at the exit may run constructors again.
  for_each_loaded_elf(1, [&](const LoadedElf& module) {
    if (std::strcmp(module.path(), library_path()) == 0)
      initialized = module.address_of("PMPI_Initialized");
  });
  int has_started = 0;
  if (initialized) reinterpret_cast<int (*)(int*)>(initialized)(&has_started);
  return has_started;
}

// The loader counts the modules of every namespace, and lists only those of ours.
bool has_other_namespaces() {
  long unlisted = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* count) {
        if (!*module->dlpi_name)
          *static_cast<long*>(count) += module->dlpi_adds - module->dlpi_subs;
        return --*static_cast<long*>(count), 0;
      },
      &unlisted);
  return unlisted > 0;
}

void look_for_mpi_in_other_namespaces() {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  char line[PATH_MAX + 128];
  while (maps && std::fgets(line, sizeof line, maps)) {
    line[std::strcspn(line, "\n")] = '\0';
    bool is_unlisted = std::strstr(line, "/libmpi.so") || std::strstr(line, "/libmpich.so") ||
                       std::strstr(line, "/libmpi_");
    if (!is_unlisted || !std::strstr(line, " r-xp ")) continue;
    const uintptr_t start = std::strtoul(line, nullptr, 16);
    for_each_loaded_elf(0,
                        [&](const LoadedElf& module) { is_unlisted &= !module.contains(start); });
    if (is_unlisted) report_unrecorded(MpiState::kUnreachable, std::strchr(line, '/'));
  }
  if (maps) std::fclose(maps);
}

__attribute__((destructor)) void look_for_unseen_mpi() {
  if (was_started_unseen()) report_unrecorded(MpiState::kUnreachable, library_path());
  if (has_other_namespaces()) look_for_mpi_in_other_namespaces();
}

}  // namespace
}  // namespace mpiprof::mpi
