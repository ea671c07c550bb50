// What differs between families of MPI libraries. No mpi.h is needed to build, so the values are
// written here, and tests/native/test_mpi_abi.py checks them against each real header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mpiprof::mpi {

// Every argument of every wrapped function travels in one machine word, whatever its C type.
// An int fills only the low half, and the rest is garbage.
using Word = uintptr_t;

// A handle as C code holds it: a pointer, or an int with the high half cleared.
using Handle = uintptr_t;

// A predefined handle: a constant, or the address of a symbol.
struct Predefined {
  Handle value;
  const char* symbol;
};

struct Abi {
  size_t handle_bytes;
  int any_source;
  int any_tag;
  int proc_null;
  int root;
  int thread_multiple;
  int cartesian;
  int graph;
  intptr_t in_place;
  intptr_t status_ignore;  // MPI_STATUSES_IGNORE too.
  size_t status_bytes;     // In Fortran too.
  size_t status_source_offset;
  size_t status_tag_offset;
  Predefined comm_world;
  Predefined comm_self;
  Predefined comm_null;
  Predefined byte;
  Predefined no_op;
};

// The same in every family.
inline constexpr int kSuccess = 0;
inline constexpr int kUndefined = -32766;
inline constexpr size_t kLargestStatus = 32;
inline constexpr size_t kLongestVersion = 8192;

inline constexpr Abi kOpenMpi = {
    .handle_bytes = 8,
    .any_source = -1,
    .any_tag = -1,
    .proc_null = -2,
    .root = -4,
    .thread_multiple = 3,
    .cartesian = 1,
    .graph = 2,
    .in_place = 1,
    .status_ignore = 0,
    .status_bytes = 24,
    .status_source_offset = 0,
    .status_tag_offset = 4,
    .comm_world = {0, "ompi_mpi_comm_world"},
    .comm_self = {0, "ompi_mpi_comm_self"},
    .comm_null = {0, "ompi_mpi_comm_null"},
    .byte = {0, "ompi_mpi_byte"},
    .no_op = {0, "ompi_mpi_op_no_op"},
};

// Also Intel MPI, MVAPICH and Cray MPICH.
inline constexpr Abi kMpich = {
    .handle_bytes = 4,
    .any_source = -2,
    .any_tag = -1,
    .proc_null = -1,
    .root = -3,
    .thread_multiple = 3,
    .cartesian = 2,
    .graph = 1,
    .in_place = -1,
    .status_ignore = 1,
    .status_bytes = 20,
    .status_source_offset = 8,
    .status_tag_offset = 12,
    .comm_world = {0x44000000, nullptr},
    .comm_self = {0x44000001, nullptr},
    .comm_null = {0x04000000, nullptr},
    .byte = {0x4c00010d, nullptr},
    .no_op = {0x5800000e, nullptr},
};

// The standard ABI of MPI 5, whoever implements it.
inline constexpr Abi kStandard = {
    .handle_bytes = 8,
    .any_source = -1,
    .any_tag = -2,
    .proc_null = -3,
    .root = -4,
    .thread_multiple = 4096,
    .cartesian = 211,
    .graph = 212,
    .in_place = 1,
    .status_ignore = 0,
    .status_bytes = 32,
    .status_source_offset = 0,
    .status_tag_offset = 4,
    .comm_world = {0x101, nullptr},
    .comm_self = {0x102, nullptr},
    .comm_null = {0x100, nullptr},
    .byte = {0x247, nullptr},
    .no_op = {0x3d, nullptr},
};

}  // namespace mpiprof::mpi
