// The part of the run whose events are kept: --delay, --duration and --capture-range.
// Totals cover the whole run regardless.
#pragma once

#include <cstdint>

#include "ring/layout.h"

namespace mpiprof {

class Window {
 public:
  Window();

  // Work that CUDA calls start has a `correlation`, and belongs to the capture it was launched in.
  bool keeps(int64_t start_ns, int64_t end_ns, uint32_t correlation) const {
    return !limited_ || is_inside(start_ns, end_ns, correlation);
  }

  // cudaProfilerStart and cudaProfilerStop. A call that changes nothing gives false.
  bool start_capture(uint32_t correlation);
  void stop_capture(uint32_t correlation);

 private:
  // Kept for good, because CUPTI delivers its records long after a capture has ended.
  struct Capture {
    int64_t start_ns;
    uint32_t first_correlation;
    Capture* earlier;
    int64_t end_ns = INT64_MAX;
    uint32_t last_correlation = UINT32_MAX;
  };

  bool is_inside(int64_t start_ns, int64_t end_ns, uint32_t correlation) const;

  const int64_t duration_ns_;
  const bool needs_capture_;
  int64_t from_ns_;
  int64_t to_ns_ = INT64_MAX;
  bool limited_;
  Capture* latest_ = nullptr;
};

}  // namespace mpiprof
