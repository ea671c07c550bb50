// The double of libcuda: what test programs ask of it, and what it tells the double of libcupti.
//
// CUDA_DOUBLE_DRIVER   the driver's version, 13000 by default
// CUDA_DOUBLE_NUMA     the NUMA node of each GPU, as in 0,0,1,1; one GPU by default
// CUDA_DOUBLE_FAIL     a CUPTI function that fails, as NAME or NAME=ERROR
// CUDA_DOUBLE_DROP     how many records CUPTI says that it dropped
// CUDA_DOUBLE_STALL    if set, a forced flush never returns
#pragma once

#include <cupti.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace gpu_double {

struct Record {
  template <typename Activity>
  static Record of(const Activity& activity) {
    return {std::string(reinterpret_cast<const char*>(&activity), sizeof activity)};
  }

  template <typename Activity>
  static Record timed(const Activity& activity) {
    return {of(activity).bytes, offsetof(Activity, start)};
  }

  CUpti_ActivityKind kind() const {
    return *reinterpret_cast<const CUpti_ActivityKind*>(bytes.data());
  }
  uint64_t* times() { return reinterpret_cast<uint64_t*>(&bytes[times_offset]); }

  std::string bytes;
  size_t times_offset = 0;  // Of the start, which the end follows; 0 if it has none.
};

class Tool {
 public:
  virtual void on_call(uint32_t id, uint64_t start, uint64_t end, uint32_t correlation) = 0;
  virtual void on_work(Record record) = 0;
  virtual void on_context_created() = 0;
  virtual void on_device_reset() = 0;
  virtual void on_profiler_call(uint32_t id, uint32_t correlation) = 0;
};

struct Driver {
  bool started = false;         // Not yet while the injected library's entry point runs.
  std::vector<Record> devices;  // The visible ones.
  Tool* tool = nullptr;
};

Driver& driver();

// CUPTI's clock is the wall clock.
uint64_t now();
void sleep_until(uint64_t time);

// cuInit, and then the first context.
void start();

}  // namespace gpu_double
