// Calls that are made inside another, from a callback, and calls that never return.
#include <unwind.h>

#include "mpi/call.h"
#include "mpi/tables.h"

extern "C" const char __ehdr_start[], etext[] __attribute__((visibility("hidden")));

namespace mpiprof::mpi {
namespace {

// A longjmp leaves a call with no sign. That has happened unless its wrapper's frame is still among
// our callers. In doubt it counts as left, since its memory may now be someone else's.
bool is_still_open(const Call* call) {
  struct Search {
    uintptr_t place;
    bool has_left_us = false, is_in_us = false, is_found = false;
  } search{uintptr_t(call)};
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

MPIPROF_RARE bool Call::interrupt_enclosing(Recorder& recorder) {
  while (depth_ && !is_still_open(open_[depth_ - 1].call)) {
    // Nobody saw when it was left, so it gets no time.
    SiteCell* site = open_[--depth_].site;
    ++site->calls;
    ThreadCell& thread = recorder.thread();
    MpiEvent event{thread.open_start_ns};
    event.site = recorder.segment().id_of(site);
    event.thread = thread.thread;
    event.first_of_call = true;
    recorder.trace(event);
    thread.open_site = awaited_from_binding_ = 0;
  }
  if (depth_ == kDeepest) return recorder.segment().count_lost_total(), false;
  if (depth_) {
    Call& enclosing = *open_[depth_ - 1].call;
    enclosing.stop_clock();
    enclosing.saved_from_binding_ = awaited_from_binding_;
  }
  return true;
}

MPIPROF_RARE void Call::resume_enclosing() {
  Call& enclosing = *open_[depth_ - 1].call;
  awaited_from_binding_ = enclosing.saved_from_binding_;
  enclosing.start_clock();
}

// An attribute's callback may still use the communicator that is being freed.
MPIPROF_RARE Communicator* Call::find_being_freed() const {
  for (size_t index = 0; index < level_; ++index) {
    const Call& enclosing = *open_[index].call;
    if (enclosing.freed_handle_ == communicator_handle_) return enclosing.being_freed_;
  }
  return nullptr;
}

void Call::end_innermost() {
  if (!depth_) return;
  Call& call = *open_[depth_ - 1].call;
  call.end(kUndefined);
  call.~Call();
}

}  // namespace mpiprof::mpi

// The unwinder calls this for a wrapper's frame. It does the work of a destructor, without the C++
// runtime that one would need.
extern "C" __attribute__((used)) _Unwind_Reason_Code mpiprof_on_unwind(int, _Unwind_Action actions,
                                                                       _Unwind_Exception_Class,
                                                                       _Unwind_Exception*,
                                                                       _Unwind_Context*) {
  if (actions & _UA_CLEANUP_PHASE) mpiprof::mpi::Call::end_innermost();
  return _URC_CONTINUE_UNWIND;
}
