#include "mpi/nesting.h"

#include <unwind.h>

#include <mutex>

#include "mpi/tables.h"

extern "C" const char __ehdr_start[], etext[] __attribute__((visibility("hidden")));

namespace mpiprof::mpi {
namespace {

// A longjmp leaves a call with no sign. That has happened unless its wrapper's frame is still among
// our callers.
bool is_still_open(uintptr_t place) {
  struct Search {
    uintptr_t place;
    bool has_left_us = false, is_in_us = false, is_found = false;
  } search{place};
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* state) {
        auto& search = *static_cast<Search*>(state);
        if (_Unwind_GetCFA(frame) > search.place) {
          search.is_found = search.has_left_us && search.is_in_us;
          return _URC_END_OF_STACK;
        }
        const auto* code = reinterpret_cast<const char*>(_Unwind_GetIP(frame));
        search.is_in_us = __ehdr_start <= code && code < etext;
        search.has_left_us |= !search.is_in_us;
        return _URC_NO_REASON;
      },
      &search);
  return search.is_found;
}

}  // namespace

void Nesting::abandon_innermost(Recorder& recorder, int64_t end_ns) {
  const OpenCall& call = calls_[--depth_];
  ThreadCell& thread = recorder.thread();
  stop_clock(thread, *call.site, end_ns);
  ++call.site->calls;
  MpiEvent event{thread.open_start_ns, end_ns - thread.open_start_ns};
  event.site = recorder.segment().id_of(call.site);
  event.thread = thread.thread;
  event.first_of_call = true;
  recorder.trace(event);
  awaited_from_binding_ = 0;
  // What it retained is not released, in case it only seems to have been left.
  std::lock_guard lock(tables.mutex);
  if (Communicator* used = call.receives_on ? Communicator::find(call.receives_on) : nullptr)
    used->skip_failed_receive();
}

MPIPROF_RARE bool Nesting::interrupt_enclosing(Recorder& recorder) {
  ThreadCell& thread = recorder.thread();
  // Nobody saw when such a call was left, so it gets no time.
  while (depth_ && !is_still_open(calls_[depth_ - 1].frame))
    abandon_innermost(recorder, thread.open_start_ns);
  if (depth_ == kDeepest) return recorder.segment().count_lost_total(), false;
  if (depth_) {
    OpenCall& enclosing = calls_[depth_ - 1];
    stop_clock(thread, *enclosing.site, recorder.now_ns());
    enclosing.communicator = thread.open_communicator;
    enclosing.peer = thread.open_peer;
    enclosing.tag = thread.open_tag;
    enclosing.awaited_from_binding = awaited_from_binding_;
  }
  return true;
}

MPIPROF_RARE void Nesting::resume_enclosing(Recorder& recorder) {
  const OpenCall& enclosing = calls_[depth_ - 1];
  ThreadCell& thread = recorder.thread();
  awaited_from_binding_ = enclosing.awaited_from_binding;
  thread.open_communicator = enclosing.communicator;
  thread.open_peer = enclosing.peer;
  thread.open_tag = enclosing.tag;
  thread.open_start_ns = recorder.now_ns();
  publish(thread.open_site, recorder.segment().id_of(enclosing.site));
}

MPIPROF_RARE Communicator* Nesting::find_being_freed(Handle handle) {
  for (const OpenCall* call = calls_; call < calls_ + depth_; ++call) {
    if (call->being_freed && call->freed_handle == handle) return call->being_freed;
  }
  return nullptr;
}

void Nesting::end_innermost() {
  Recorder* recorder = depth_ ? Recorder::get() : nullptr;
  if (!recorder) return;
  abandon_innermost(*recorder, recorder->now_ns());
  if (depth_) resume_enclosing(*recorder);
}

}  // namespace mpiprof::mpi

// The unwinder calls this for a wrapper's frame. It does the work of a destructor, without the C++
// runtime that one would need.
extern "C" __attribute__((used)) _Unwind_Reason_Code mpiprof_on_unwind(int, _Unwind_Action actions,
                                                                       _Unwind_Exception_Class,
                                                                       _Unwind_Exception*,
                                                                       _Unwind_Context*) {
  if (actions & _UA_CLEANUP_PHASE) mpiprof::mpi::Nesting::end_innermost();
  return _URC_CONTINUE_UNWIND;
}
