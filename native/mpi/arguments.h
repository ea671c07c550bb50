// Reading a wrapped function's arguments, in each of the bindings that it comes in.
#pragma once

#include "mpi/library.h"

namespace mpiprof::mpi {

enum class Binding {
  kC,
  kLargeCount,  // MPI_Send_c: counts are 64 bits wide.
  kFortran,     // mpi_send_: everything by reference, handles are integers, indices start at 1.
};

inline int integer_at(Word array, size_t index = 0) {
  return reinterpret_cast<const int*>(array)[index];
}

inline int integer(Binding binding, Word word) {
  return binding == Binding::kFortran ? integer_at(word) : int(word);
}

inline int64_t count_of(Binding binding, Word word) {
  return binding == Binding::kLargeCount ? int64_t(word) : integer(binding, word);
}

inline Handle handle_at(Binding binding, HandleKind kind, Word array, size_t index = 0) {
  if (binding == Binding::kFortran) return from_fortran(kind, integer_at(array, index));
  return library.handle_at(array, index);
}

inline Handle handle_of(Binding binding, HandleKind kind, Word word) {
  return binding == Binding::kFortran ? handle_at(binding, kind, word) : library.handle(word);
}

inline bool is_in_place(Binding binding, Word buffer) {
  if (binding == Binding::kFortran) return buffer == fortran_sentinels().in_place;
  return buffer == Word(library.in_place);
}

inline bool is_ignored_status(Binding binding, Word status) {
  if (binding != Binding::kFortran) return status == Word(library.status_ignore);
  const FortranSentinels& sentinels = fortran_sentinels();
  return status == sentinels.status_ignore || status == sentinels.statuses_ignore;
}

// An argument that is read only when needed: where MPI ignores one, it may hold anything.
struct Argument {
  Binding binding;
  Word word;
};

struct Counts : Argument {
  int64_t operator[](size_t index) const {
    if (binding != Binding::kLargeCount) return integer_at(word, index);
    return reinterpret_cast<const int64_t*>(word)[index];
  }
};

struct Datatype : Argument {
  uint64_t bytes() const { return type_bytes(handle_of(binding, HandleKind::kDatatype, word)); }
};

struct Datatypes : Argument {
  uint64_t bytes(size_t index) const {
    return type_bytes(handle_at(binding, HandleKind::kDatatype, word, index));
  }
};

// Sizes in bytes. With a count of 0 the type may be MPI_DATATYPE_NULL, whose size is a fatal
// error to ask for.
inline uint64_t bytes(int64_t count, Datatype type) { return count > 0 ? count * type.bytes() : 0; }

inline uint64_t bytes(Counts counts, int length, Datatype type) {
  int64_t sum = 0;
  for (int index = 0; index < length; ++index) sum += counts[index];
  return bytes(sum, type);
}

inline uint64_t bytes(Counts counts, int length, Datatypes types) {
  uint64_t sum = 0;
  for (int index = 0; index < length; ++index) {
    if (counts[index] > 0) sum += counts[index] * types.bytes(index);
  }
  return sum;
}

}  // namespace mpiprof::mpi
