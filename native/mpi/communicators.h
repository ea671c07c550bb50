// Communicators: ids that all ranks agree on without communicating, and the counters that number
// each operation for matching. Callers hold the Tables lock.
#pragma once

#include "mpi/library.h"
#include "ring/recorder.h"

namespace mpiprof::mpi {

class Communicator {
 public:
  // Null unless it has been seen before. Asks MPI nothing, so the handle may be invalid.
  static Communicator* find(Handle handle);

  // For a handle that MPI has just accepted. Null only when memory has run out.
  static Communicator* describe(Recorder& recorder, Handle handle);

  // `parent` is the communicator on which every member made the call, if there is one.
  static void created(Recorder& recorder, Handle handle, const Communicator* parent);
  // Asks MPI nothing, because the result of MPI_Comm_idup may not be used yet.
  static void duplicated(Recorder& recorder, Handle handle, const Communicator& parent);
  static void freed(Handle handle);

  uint64_t id() const { return id_; }
  const CommunicatorShape& shape() const { return shape_; }

  // For a destination, source or root as MPI gives it: a world rank, kAny or kNone.
  int32_t world_rank(int peer) const;

  // Each counts from 1, and gives 0 where the ranks might not agree on the number.
  uint32_t next_collective() { return matchable_ ? ++collectives_ : 0; }
  uint32_t next_receive() { return matchable_ ? ++receives_ : 0; }
  uint32_t next_send(int destination, int tag);

  // A request in flight keeps its communicator, which the application may free first.
  void retain() { ++references_; }
  void release();

 private:
  static Communicator* inspect(Handle handle);
  static Communicator* enrol(Recorder& recorder, Handle handle, Communicator* communicator,
                             const Communicator* parent);

  uint64_t id_ = 0;
  uint64_t members_hash_ = 0;
  CommunicatorShape shape_;
  int* world_ranks_ = nullptr;  // Of the peers; null where they are the same as in the world.
  bool matchable_ = true;
  uint32_t collectives_ = 0;
  uint32_t receives_ = 0;
  FlatMap<uint32_t> sends_;
  bool sends_overflowed_ = false;
  uint32_t references_ = 1;
};

}  // namespace mpiprof::mpi
