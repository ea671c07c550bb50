// Leading the program's MPI calls to our wrappers.
//
// We export no MPI name. Instead, when an MPI library is loaded, its own definitions are made to
// point to the wrappers. So a name exists exactly where it would without us, a look-alike in
// another library keeps its calls, and every way of finding the real one leads here.
#pragma once

#include <cstddef>
#include <type_traits>

#include "mpi/arguments.h"
#include "ring/records.h"

namespace mpiprof::mpi {

struct Wrapper {
  template <typename... Words>
  int call_real(Words... arguments) const {
    return reinterpret_cast<int (*)(Words...)>(real)(arguments...);
  }

  const char* name;
  Binding binding;
  void (*entry)();
  uintptr_t real = 0;  // While a loaded library's definition points to the entry.
  bool is_loaded = false;
};

// Generated, and sorted by name.
extern Wrapper wrappers[];
extern const size_t kWrapperCount;

// Call it once they are linked, and ahead of their constructors.
void interpose_on_new_libraries();

// For the finding that calls through this library are missing.
void report_unrecorded(MpiState state, const char* library);

// Of the library that has MPI's C functions.
const char* library_path();

}  // namespace mpiprof::mpi
