// now_ns() at under half the cost, for one thread's hot path.
#pragma once

#include <algorithm>

#include "ring/clock.h"

namespace mpiprof {

// Reads the real clock about every 100 microseconds, and in between adds the processor's cycle
// count at the rate last measured. So it stays within a few tens of nanoseconds of now_ns(), and
// follows it through every adjustment. Where the kernel does not trust the counter, it is now_ns().
class ThreadClock {
 public:
  ThreadClock();

  int64_t now_ns() {
    const uint64_t cycles = cycle_count() - anchor_.cycles;
    const int64_t time = cycles < usable_cycles_ ? anchor_.ns + int64_t(cycles * rate_ >> kRateBits)
                                                 : read_and_anchor();
    return latest_ns_ = std::max(latest_ns_, time);
  }

 private:
  static constexpr int kRateBits = 32;

  struct Reading {
    uint64_t cycles = 0;
    int64_t ns = 0;
  };

  static uint64_t cycle_count() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  int64_t read_and_anchor();

  const bool trusted_;
  Reading anchor_;
  Reading rate_start_;
  uint64_t rate_ = 0;  // Nanoseconds a cycle, in fixed point.
  uint64_t usable_cycles_ = 0;
  int64_t latest_ns_ = 0;
};

}  // namespace mpiprof
