// Serves a large-count call (MPI_Send_c) with the ordinary function, for an MPI that lacks it.
// mpi4py calls whichever such symbols resolve, and ours always do.
#pragma once

#include "mpi/arguments.h"
#include "mpi/symbols.h"

namespace mpiprof::mpi {

class Narrowing {
 public:
  // A non-blocking call may read its arrays until it completes: the caller then owns memory().
  explicit Narrowing(bool outlives_call) : outlives_call_(outlives_call) {}
  ~Narrowing();

  void* memory() const { return outlives_call_ ? arrays_ : nullptr; }

  Word count(Word wide);

  // Arrays, by when MPI reads them and how long they are.
  Word for_peers(Word wide, Word communicator);
  Word for_sources(Word wide, Word communicator);
  Word for_destinations(Word wide, Word communicator);
  Word for_members(Word wide, Word communicator);
  Word at_root(Word wide, Word communicator, Word root);
  Word unless_in_place(Word wide, Word communicator, Word send_buffer);

  template <typename... Words>
  int call(Next& ordinary, Words... arguments) {
    return fits_ ? ordinary(arguments...) : kErrorCount;
  }

 private:
  static constexpr int kMostArrays = 4;

  Word array(Word wide, int length) { return array(wide, length, length); }
  Word array(Word wide, int length, int longest);

  const bool outlives_call_;
  bool fits_ = true;
  int* arrays_ = nullptr;
  int arrays_used_ = 0;
};

}  // namespace mpiprof::mpi
