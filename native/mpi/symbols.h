// Finding the real MPI's functions and variables.
#pragma once

#include <type_traits>

#include "mpi/abi.h"
#include "ring/layout.h"

namespace mpiprof::mpi {

// The definition after ours, so that other preloaded tools still see the call.
void* find_next(const char* name);

// The live copy of a variable, which the executable may hold.
void* find_variable(const char* name);

// Gives an MPI error code. If no MPI is loaded at all, it says so on standard error.
int report_missing(const char* name);

// A function of the real MPI, looked up on first use.
class Next {
 public:
  constexpr Next(const char* name) : name_(name) {}

  // Looks only once, so ask it only when an MPI is loaded.
  bool exists() {
    if (!observe(missing_) && !address()) publish(missing_, true);
    return !observe(missing_);
  }

  template <typename... Arguments>
  int operator()(Arguments... arguments) {
    using Function = int (*)(std::conditional_t<true, Word, Arguments>...);
    void* function = address();
    if (!function) return report_missing(name_);
    return reinterpret_cast<Function>(function)(Word(arguments)...);
  }

  // For the conversion functions, which return a handle and not an error code.
  Handle convert(int fortran_handle) {
    return reinterpret_cast<Handle (*)(int)>(address())(fortran_handle);
  }

 private:
  void* address() {
    void* address = observe(address_);
    if (!address) publish(address_, address = find_next(name_));
    return address;
  }

  const char* name_;
  void* address_ = nullptr;
  bool missing_ = false;
};

}  // namespace mpiprof::mpi
