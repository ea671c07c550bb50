// The recorded calls that a thread is in: more than one where a callback calls MPI. They are kept
// apart from the stack, whose frames an exception or a longjmp may leave at any time.
#pragma once

#include "mpi/communicators.h"

namespace mpiprof::mpi {

struct OpenCall {
  uintptr_t frame;  // An address in its wrapper's.
  SiteCell* site;
  Handle receives_on;
  Communicator* being_freed;
  Handle freed_handle;

  // While a call inside it runs.
  uint64_t communicator;
  int32_t peer, tag;
  uint32_t awaited_from_binding;
};

class Nesting {
 public:
  // Whether this is how a Fortran binding passes on the call that is being recorded.
  static bool is_from_binding(bool is_fortran, uint32_t function) {
    if (awaited_from_binding_ != function) return false;
    if (!is_fortran) awaited_from_binding_ = 0;
    return true;
  }

  // Null if calls are nested too deeply. Functions are numbered from 1.
  static OpenCall* enter(Recorder& recorder, const void* frame, uint32_t fortran_function) {
    if (depth_ && !interrupt_enclosing(recorder)) return nullptr;
    OpenCall* call = calls_ + depth_++;
    call->frame = uintptr_t(frame);
    call->receives_on = 0;
    call->being_freed = nullptr;
    awaited_from_binding_ = fortran_function;
    return call;
  }

  static void leave(Recorder& recorder, const OpenCall* call) {
    awaited_from_binding_ = 0;
    depth_ = std::min<size_t>(depth_, call - calls_);
    if (depth_) resume_enclosing(recorder);
  }

  // An attribute's callback may still use the communicator that is being freed.
  static Communicator* find_being_freed(Handle handle);

  // For an exception that passes a wrapper.
  static void end_innermost();

 private:
  static constexpr size_t kDeepest = 8;

  // The time of a callback's call is not also that of the call around it.
  static bool interrupt_enclosing(Recorder& recorder);
  static void resume_enclosing(Recorder& recorder);
  static void abandon_innermost(Recorder& recorder, int64_t end_ns);

  static inline MPIPROF_THREAD_LOCAL OpenCall calls_[kDeepest];
  static inline MPIPROF_THREAD_LOCAL size_t depth_;
  static inline MPIPROF_THREAD_LOCAL uint32_t awaited_from_binding_;
};

// Adds the time since the call began, or last went on, to its totals.
inline void stop_clock(ThreadCell& thread, SiteCell& site, int64_t end_ns) {
  thread.open_site = 0;
  thread.mpi_ns += end_ns - thread.open_start_ns;
  site.total_ns += end_ns - thread.open_start_ns;
}

// Has the unwinder call mpiprof_on_unwind for the function in which it stands. 0x1b says that the
// address is relative, in four bytes.
#define MPIPROF_WATCH_FOR_EXCEPTIONS() asm volatile(".cfi_personality 0x1b, mpiprof_on_unwind")

}  // namespace mpiprof::mpi
