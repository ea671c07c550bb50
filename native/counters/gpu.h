// What is measured on one GPU: those of the wanted metrics that its chip has, and their passes.
#pragma once

#include "counters/functions.h"

namespace mpiprof::counters {

struct Gpu {
  // Made on first use. Null, with counters denied, if that fails.
  static Gpu* of(CUdevice device);

  // Sets each of `values` to its metric's value, or to NaN.
  void evaluate(const uint8_t* image, size_t image_bytes, double* values) const;

  CUuuid uuid{};
  StringId chip = 0;
  CUpti_Profiler_Host_Object* host = nullptr;
  const char** metrics = nullptr;
  size_t metric_count = 0;
  uint8_t* config = nullptr;
  size_t config_bytes = 0;
  size_t passes = 0;
};

}  // namespace mpiprof::counters
