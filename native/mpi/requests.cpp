#include "mpi/requests.h"

namespace mpiprof::mpi {

Pending* PendingTable::add(Handle handle, const Operation& operation) {
  Pending* pending = create<Pending>(operation);
  Pending** newest = pending ? newest_.find_or_add({handle}) : nullptr;
  if (!newest) {
    std::free(pending);
    return nullptr;
  }
  operation.communicator->retain();
  pending->age = ++added_;
  pending->older = *newest;
  return *newest = pending;
}

Pending* PendingTable::find(Handle handle, uint64_t as_of) const {
  Pending** newest = newest_.find({handle});
  Pending* pending = newest ? *newest : nullptr;
  while (pending && pending->age > as_of) pending = pending->older;
  return pending;
}

void PendingTable::remove(Handle handle, Pending* pending) {
  Pending** newest = newest_.find({handle});
  Pending** link = newest;
  while (*link != pending) link = &(*link)->older;
  *link = pending->older;
  if (!*newest) newest_.erase({handle});
  pending->operation.communicator->release();
  std::free(pending);
}

}  // namespace mpiprof::mpi
