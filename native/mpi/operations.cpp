// What a successful call did: the methods that functions.table names.
#include <cstring>

#include "mpi/call.h"
#include "mpi/tables.h"

namespace mpiprof::mpi {

// ---- Sends, receives and collectives

void Call::send(int destination, int tag, uint64_t bytes) {
  if (destination == library.proc_null) return;
  perform({Action::kSend, communicator_, destination, tag, bytes});
}

void Call::receive(int source, int tag) {
  if (source == library.proc_null) return;
  Operation operation{Action::kReceive, communicator_, source, tag};
  if (statuses_) resolve(operation, 0);
  perform(operation);
}

// The message was matched, and numbered, by the probe that gave its handle.
void Call::receive_message() {
  Pending* message = taken(0);
  if (!message) return;
  if (gives_ == Gives::kNothing) {
    emit(message->operation, Stage::kCompleted);
  } else {
    hand_over(message->operation);
  }
  taken_from_->remove(taken_[0], message);
}

void Call::probed() {
  if (peer_ == library.proc_null) return;
  Operation operation{Action::kProbe, communicator_};
  resolve(operation, 0);
  emit(operation, Stage::kWhole);
}

void Call::rooted(int root, uint64_t bytes) {
  perform({Action::kCollective, communicator_, root, kNone, bytes});
}

void Call::perform(Operation operation) {
  if (gives_ != Gives::kPersistentRequest) {
    post(operation);
    if (gives_ != Gives::kNothing) operation.request = ++tables.requests_started;
    emit(operation, gives_ == Gives::kNothing ? Stage::kWhole : Stage::kStarted);
  }
  if (gives_ != Gives::kNothing) hand_over(operation);
}

// Numbers the operation and adds it to the totals, whether or not its event will be kept.
void Call::post(Operation& operation) {
  Communicator& communicator = *operation.communicator;
  if (operation.action == Action::kReceive) {
    operation.number = communicator.next_receive();
    return;
  }
  site_->bytes_sent += operation.bytes;
  if (operation.action == Action::kCollective) {
    operation.number = communicator.next_collective();
    return;
  }
  operation.number = communicator.next_send(operation.peer, operation.tag);
  const int32_t peer = communicator.world_rank(operation.peer);
  if (peer == kNone) return;
  PeerCell& traffic = recorder_->total(peer, 0, [&] {
    PeerCell cell;
    cell.peer = peer;
    return cell;
  });
  ++traffic.messages;
  traffic.bytes += operation.bytes;
}

// ---- Requests

void Call::hand_over(const Operation& operation) {
  const bool message = gives_ == Gives::kMessage;
  const Handle handle =
      handle_at(binding_, message ? HandleKind::kMessage : HandleKind::kRequest, given_);
  Pending* pending = (message ? tables.messages : tables.requests).add(handle, operation);
  if (pending) {
    pending->persistent = gives_ == Gives::kPersistentRequest;
    pending->active = !pending->persistent;
    pending->keep_alive = keep_alive_;
  }
}

Pending* Call::taken(int index) const {
  if (index < 0 || index >= taken_count_) return nullptr;
  return taken_from_->find(taken_[index], taken_as_of_);
}

void Call::started_all() {
  for (int index = 0; index < taken_count_; ++index) {
    Pending* pending = taken(index);
    if (!pending || !pending->persistent) continue;
    pending->active = true;
    pending->cancel_requested = false;
    post(pending->operation);
    pending->operation.request = ++tables.requests_started;
    emit(pending->operation, Stage::kStarted);
  }
}

void Call::completed_all() {
  for (int index = 0; index < taken_count_; ++index) complete(index, index);
}

void Call::completed_one(int index) { complete(index - (binding_ == Binding::kFortran), 0); }

void Call::completed_some(int count, Word indices) {
  for (int done = 0; done < count; ++done) {
    complete(integer_at(indices, done) - (binding_ == Binding::kFortran), done);
  }
}

void Call::complete(int index, int status_index) {
  Pending* pending = taken(index);
  if (!pending || !pending->active) return;
  Operation operation = pending->operation;
  if (statuses_ && pending->cancel_requested && status_at(status_index).cancelled()) {
    emit(operation, Stage::kCancelled);
  } else {
    if (statuses_ && operation.action == Action::kReceive) resolve(operation, status_index);
    emit(operation, Stage::kCompleted);
  }
  pending->active = false;
  if (!pending->persistent) taken_from_->remove(taken_[index], pending);
}

void Call::cancel_requested() {
  if (Pending* pending = taken(0)) pending->cancel_requested = true;
}

void Call::request_freed() {
  if (Pending* pending = taken(0)) taken_from_->remove(taken_[0], pending);
}

Status Call::status_at(int index) const {
  Status status;
  std::memcpy(status.raw, reinterpret_cast<const char*>(statuses_) + index * library.status_bytes,
              library.status_bytes);
  return status;
}

void Call::resolve(Operation& operation, int status_index) const {
  const Status status = status_at(status_index);
  operation.peer = status.source();
  operation.tag = status.tag();
  operation.bytes = status.bytes();
}

// ---- Communicators

void Call::created(Handle communicator) {
  collective(0);
  Communicator::created(*recorder_, communicator, communicator_);
}

void Call::duplicated(Handle communicator) {
  collective(0);
  Communicator::duplicated(*recorder_, communicator, *communicator_);
}

void Call::created_by_members(Handle communicator) {
  Communicator::created(*recorder_, communicator, nullptr);
}

// ---- The event

void Call::emit(const Operation& operation, Stage stage) {
  MpiEvent event;
  event.start_ns = start_ns_;
  event.duration_ns = end_ns_ - start_ns_;
  event.site = recorder_->segment().id_of(site_);
  event.thread = recorder_->thread().thread;
  event.first_of_call = std::exchange(needs_event_, false);
  if (const Communicator* communicator = operation.communicator) {
    const bool own_root = operation.action == Action::kCollective && operation.peer == library.root;
    event.communicator = communicator->id();
    event.peer = own_root ? recorder_->segment().process().world_rank
                          : communicator->world_rank(operation.peer);
    event.tag = operation.tag;
    event.bytes = operation.bytes;
    event.number = operation.number;
    event.request = operation.request;
    event.action = operation.action;
    event.stage = stage;
  }
  recorder_->trace(event);
}

}  // namespace mpiprof::mpi
