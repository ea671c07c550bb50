// The executable and libraries that are loaded in this process.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

namespace mpiprof {

// How many had been unloaded when the last one was loaded, perhaps at the address of such a one.
inline uint64_t modules_unloaded;

struct Module {
  char path[PATH_MAX];
  uintptr_t load_bias;
};

// The module in whose code an address lies.
bool find_module(const void* address, Module& module);

// The index-th module in load order, the executable first with an empty path.
bool nth_module(size_t index, Module& module);

}  // namespace mpiprof
