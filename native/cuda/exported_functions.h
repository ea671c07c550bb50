// The functions that a library file exports, read without loading it.
#pragma once

#include "ring/flat_map.h"

namespace mpiprof::cuda {

// The fingerprints of their names. Empty for what is no shared library of this machine.
// Release it with clear().
FlatMap<Key> exported_functions(const char* path);

}  // namespace mpiprof::cuda
