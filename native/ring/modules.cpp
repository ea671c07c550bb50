#include "ring/modules.h"

#include <link.h>
#include <unistd.h>

#include <cstdio>

namespace mpiprof {
namespace {

// Copies the answer out, because dlopen inside the loader's callback can deadlock.
template <typename Matches>
bool first_module(Module& module, Matches matches) {
  auto visit = [&](const dl_phdr_info& info) {
    if (!matches(info)) return false;
    std::snprintf(module.path, sizeof module.path, "%s", info.dlpi_name);
    module.load_bias = info.dlpi_addr;
    return true;
  };
  return dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* visitor) -> int {
        return (*static_cast<decltype(visit)*>(visitor))(*info);
      },
      &visit);
}

}  // namespace

bool find_module(const void* address, Module& module) {
  const bool found = first_module(module, [&](const dl_phdr_info& info) {
    for (size_t index = 0; index < info.dlpi_phnum; ++index) {
      const auto& part = info.dlpi_phdr[index];
      const uintptr_t offset = uintptr_t(address) - (info.dlpi_addr + part.p_vaddr);
      if (part.p_type == PT_LOAD && offset < part.p_memsz) return true;
    }
    return false;
  });
  if (found && !module.path[0]) {
    const ssize_t length = readlink("/proc/self/exe", module.path, sizeof module.path - 1);
    module.path[length < 0 ? 0 : length] = '\0';
  }
  return found;
}

bool nth_module(size_t index, Module& module) {
  return first_module(module, [&](const dl_phdr_info&) { return index-- == 0; });
}

}  // namespace mpiprof
