#include "ring/thread_clock.h"

#include <fcntl.h>
#include <unistd.h>

#include <string_view>

namespace mpiprof {
namespace {

constexpr uint64_t kCyclesAnAnchor = 1 << 18;
constexpr uint64_t kMostCyclesAReading = 500;
constexpr int64_t kRateSpanNs = 5 * kMillisecond;

bool kernel_uses_cycle_counter() {
  char name[16];
  const int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                        O_RDONLY | O_CLOEXEC);
  const ssize_t length = read(file, name, sizeof name);
  close(file);
  return length > 0 && std::string_view(name, length) == "tsc\n";
}

}  // namespace

ThreadClock::ThreadClock() : trusted_(kernel_uses_cycle_counter()) {}

__attribute__((noinline)) int64_t ThreadClock::read_and_anchor() {
  if (!trusted_) return mpiprof::now_ns();
  const uint64_t before = cycle_count();
  const int64_t ns = mpiprof::now_ns();
  const uint64_t cycles_taken = cycle_count() - before;
  // A reading that was interrupted does not say which cycle the time belongs to.
  if (cycles_taken > kMostCyclesAReading) return ns;

  anchor_ = {before + cycles_taken / 2, ns};
  if (ns - rate_start_.ns >= kRateSpanNs) {
    const bool measured = rate_start_.ns && anchor_.cycles > rate_start_.cycles;
    if (measured) {
      const double rate = double(ns - rate_start_.ns) / (anchor_.cycles - rate_start_.cycles);
      rate_ = rate * (uint64_t{1} << kRateBits);
    }
    usable_cycles_ = measured ? kCyclesAnAnchor : 0;
    rate_start_ = anchor_;
  }
  return ns;
}

}  // namespace mpiprof
