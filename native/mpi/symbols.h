// Finding the real MPI's functions and variables.
#pragma once

#include <type_traits>

#include "mpi/abi.h"
#include "ring/layout.h"

namespace mpiprof::mpi {

// MPI's own definition, whatever else has that name.
void* find_function(const char* name);

// The live copy of a variable, which the executable may hold.
void* find_variable(const char* name);

// A function that has no wrapper, looked up on first use.
class MpiFunction {
 public:
  constexpr MpiFunction(const char* name) : name_(name) {}

  bool exists() {
    if (!observe(missing_) && !address()) publish(missing_, true);
    return !observe(missing_);
  }

  template <typename... Arguments>
  int operator()(Arguments... arguments) {
    using Function = int (*)(std::conditional_t<true, Word, Arguments>...);
    void* function = address();
    return function ? reinterpret_cast<Function>(function)(Word(arguments)...) : kUndefined;
  }

  // For the conversion functions, which return a handle and not an error code.
  Handle convert(int fortran_handle) {
    return reinterpret_cast<Handle (*)(int)>(address())(fortran_handle);
  }

 private:
  void* address() {
    void* address = observe(address_);
    if (!address) publish(address_, address = find_function(name_));
    return address;
  }

  const char* name_;
  void* address_ = nullptr;
  bool missing_ = false;
};

}  // namespace mpiprof::mpi
