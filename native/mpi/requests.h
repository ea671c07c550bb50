// Operations that have started and not completed, by handle. Callers hold the Tables lock.
#pragma once

#include "mpi/communicators.h"

namespace mpiprof::mpi {

struct Operation {
  Action action = Action::kNone;
  Communicator* communicator = nullptr;
  int peer = kNone;  // As MPI gives it: a rank in the communicator.
  int32_t tag = kNone;
  uint64_t bytes = 0;
  uint32_t number = 0;
  uint32_t request = 0;
  uint32_t ordinal = 0;
  Reach reach = Reach::kAll;
  bool reads = false;           // Its bytes come from a file or a window.
  bool is_partitioned = false;  // These match each other, and no ordinary message.
};

struct Pending {
  Operation operation;
  bool persistent = false;
  bool active = false;
  bool cancel_requested = false;
  bool has_partner = false;  // The next older one belongs to the same request.
  uint64_t age = 0;
  Pending* older = nullptr;
};

// One handle can stand for several operations: both families hand out the same one for every send
// that completed at once, and a thread can be given a handle before another has told us that it
// is done with it. So a caller notes now() before it calls MPI, and finds the newest operation
// that is no newer.
class PendingTable {
 public:
  uint64_t now() const { return added_; }

  // Null when memory has run out.
  Pending* add(Handle handle, const Operation& operation);
  Pending* find(Handle handle, uint64_t as_of) const;
  void remove(Handle handle, Pending* pending);

 private:
  FlatMap<Pending*> newest_;
  uint64_t added_ = 0;
};

}  // namespace mpiprof::mpi
