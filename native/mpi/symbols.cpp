#include "mpi/symbols.h"

#include <dlfcn.h>

#include "mpi/interposing.h"
#include "ring/loaded_elf.h"
#include "ring/support.h"

namespace mpiprof::mpi {
namespace {

// mpi4py and plug-ins load MPI with RTLD_LOCAL, out of sight of RTLD_DEFAULT.
void* find_in_any_library(const char* name) {
  uintptr_t address = 0;
  for_each_loaded_elf(0, [&](const LoadedElf& module) {
    if (!address) address = module.address_of(name);
  });
  return reinterpret_cast<void*>(address);
}

}  // namespace

MPIPROF_RARE void* find_function(const char* name) {
  // The library stays open, since the address is kept for good.
  void* library = dlopen(library_path(), RTLD_LAZY | RTLD_NOLOAD);
  void* address = library ? dlsym(library, name) : nullptr;
  dlerror();  // Our failures must not show up in the application's next dlerror().
  return address;
}

MPIPROF_RARE void* find_variable(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  dlerror();
  return address ? address : find_in_any_library(name);
}

}  // namespace mpiprof::mpi
