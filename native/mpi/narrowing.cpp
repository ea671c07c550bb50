#include "mpi/narrowing.h"

#include <cstdlib>

namespace mpiprof::mpi {

Narrowing::~Narrowing() {
  if (!outlives_call_) std::free(arrays_);
}

Word Narrowing::count(Word wide) {
  if (int64_t(wide) != int(wide)) fits_ = false;
  return wide;
}

// `longest` is the same for all the arrays of one call.
Word Narrowing::array(Word wide, int length, int longest) {
  if (!wide) return 0;
  if (!arrays_) arrays_ = static_cast<int*>(std::calloc(kMostArrays * longest + 1, sizeof(int)));
  if (!arrays_) {
    fits_ = false;
    return 0;
  }
  int* narrow = arrays_ + longest * arrays_used_++;
  for (int index = 0; index < length; ++index) {
    narrow[index] = count(reinterpret_cast<const Word*>(wide)[index]);
  }
  return Word(narrow);
}

Word Narrowing::for_peers(Word wide, Word communicator) {
  return array(wide, shape_of(communicator).peers());
}

Word Narrowing::for_sources(Word wide, Word communicator) {
  const Degrees degrees = degrees_of(communicator);
  return array(wide, degrees.sources, degrees.sources + degrees.destinations);
}

Word Narrowing::for_destinations(Word wide, Word communicator) {
  const Degrees degrees = degrees_of(communicator);
  return array(wide, degrees.destinations, degrees.sources + degrees.destinations);
}

Word Narrowing::for_members(Word wide, Word communicator) {
  return array(wide, shape_of(communicator).size);
}

Word Narrowing::at_root(Word wide, Word communicator, Word root) {
  return shape_of(communicator).is_root(int(root)) ? for_peers(wide, communicator) : 0;
}

Word Narrowing::unless_in_place(Word wide, Word communicator, Word send_buffer) {
  return is_in_place(Binding{}, send_buffer) ? 0 : for_peers(wide, communicator);
}

}  // namespace mpiprof::mpi
