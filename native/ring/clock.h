// The one clock of every time that the native code records.
#pragma once

#include <time.h>

#include <cstdint>

namespace mpiprof {

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1000 * kMillisecond;

inline int64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline timespec to_timespec(int64_t ns) { return {ns / kSecond, ns % kSecond}; }

inline void sleep_ns(int64_t ns) {
  const timespec length = to_timespec(ns);
  nanosleep(&length, nullptr);
}

}  // namespace mpiprof
