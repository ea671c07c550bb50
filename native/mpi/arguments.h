// Reading a wrapped function's arguments, in each of the bindings that it comes in.
#pragma once

#include <algorithm>

#include "mpi/library.h"

namespace mpiprof::mpi {

struct Binding {
  bool is_fortran;  // Everything by reference, handles are integers, and indices start at 1.
  bool is_large;    // MPI_Send_c: counts are 64 bits wide.
  bool
      has_descriptors;  // mpi_send_f08ts_: a buffer is a descriptor, which begins with its address.
};

inline int integer_at(Word array, size_t index = 0) {
  return reinterpret_cast<const int*>(array)[index];
}

inline int integer(Binding binding, Word word) {
  return binding.is_fortran ? integer_at(word) : int(word);
}

inline int64_t count_of(Binding binding, Word word) {
  if (!binding.is_large) return integer(binding, word);
  return binding.is_fortran ? *reinterpret_cast<const int64_t*>(word) : int64_t(word);
}

inline Handle handle_at(Binding binding, HandleKind kind, Word array, size_t index = 0) {
  if (binding.is_fortran) return from_fortran(kind, integer_at(array, index));
  if (kind == HandleKind::kFile) return *reinterpret_cast<const Handle*>(array);
  return library.handle_at(array, index);
}

inline Handle handle_of(Binding binding, HandleKind kind, Word word) {
  if (binding.is_fortran) return handle_at(binding, kind, word);
  return kind == HandleKind::kFile ? word : library.handle(word);  // A pointer in every family.
}

template <size_t kCount>
bool is_among(const Word (&sentinels)[kCount], Word address) {
  return address && std::count(sentinels, sentinels + kCount, address);
}

inline bool is_in_place(Binding binding, Word buffer) {
  if (!binding.is_fortran) return buffer == Word(library.in_place);
  if (binding.has_descriptors) buffer = *reinterpret_cast<const Word*>(buffer);
  return is_among(fortran_sentinels().in_place, buffer);
}

inline bool is_ignored_status(Binding binding, Word status) {
  if (!binding.is_fortran) return status == Word(library.status_ignore);
  return is_among(fortran_sentinels().ignored_statuses, status);
}

// An argument that is read only when needed: where MPI ignores one, it may hold anything.
struct Argument {
  Binding binding;
  Word word;
};

struct Counts : Argument {
  int64_t operator[](size_t index) const {
    if (!binding.is_large) return integer_at(word, index);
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
