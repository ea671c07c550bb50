// What the two halves of the double of libcupti share.
#pragma once

#include "driver.h"

namespace gpu_double {

CUptiResult injected_error(const std::string& function);

// Tells the range profiler of a kernel. Gives whether a pass is open.
bool count_kernel(const char* name, bool is_traced);
bool is_in_pass();

}  // namespace gpu_double

#define REQUIRE(condition, error)                                                         \
  if (const CUptiResult injected = gpu_double::injected_error(__func__)) return injected; \
  if (!(condition)) return error
