#include "mpi/symbols.h"

#include <dlfcn.h>

#include <cstdio>

#include "ring/modules.h"
#include "ring/support.h"

namespace mpiprof::mpi {
namespace {

// mpi4py calls whatever resolves, as all our wrappers do. This code makes it raise the
// NotImplementedError that it would have raised without us.
constexpr int kErrorUnavailable = int(0xaaaaaaaa);

bool is_ours(const void* address) {
  Dl_info ours, theirs;
  return dladdr(reinterpret_cast<void*>(is_ours), &ours) && dladdr(address, &theirs) &&
         ours.dli_fbase == theirs.dli_fbase;
}

// mpi4py and plug-ins load MPI with RTLD_LOCAL, out of sight of RTLD_NEXT and RTLD_DEFAULT.
void* find_in_any_library(const char* name) {
  Module module;
  for (size_t index = 1; nth_module(index, module); ++index) {
    void* library = dlopen(module.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    void* address = dlsym(library, name);
    // The library stays open, since the address is kept for good.
    if (address && !is_ours(address)) return address;
    dlclose(library);
  }
  dlerror();  // Our failures must not show up in the application's next dlerror().
  return nullptr;
}

}  // namespace

MPIPROF_RARE void* find_next(const char* name) {
  void* address = dlsym(RTLD_NEXT, name);
  return address ? address : find_in_any_library(name);
}

MPIPROF_RARE void* find_variable(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  return address ? address : find_in_any_library(name);
}

MPIPROF_RARE int report_missing(const char* name) {
  if (!find_next("PMPI_Init"))
    std::fprintf(stderr, "mpiprof: the program called %s, which no loaded library defines.\n",
                 name);
  return kErrorUnavailable;
}

}  // namespace mpiprof::mpi
