// The functions of libcupti that only counters need. An older CUPTI lacks some.
#pragma once

#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include "cuda/driver_library.h"
#include "ring/segment.h"

namespace mpiprof::counters {

#define MPIPROF_PROFILER_FUNCTIONS(X)             \
  X(cuptiActivityDisable)                         \
  X(cuptiDeviceGetChipName)                       \
  X(cuptiProfilerHostConfigAddMetrics)            \
  X(cuptiProfilerHostEvaluateToGpuValues)         \
  X(cuptiProfilerHostGetBaseMetrics)              \
  X(cuptiProfilerHostGetConfigImage)              \
  X(cuptiProfilerHostGetConfigImageSize)          \
  X(cuptiProfilerHostGetNumOfPasses)              \
  X(cuptiProfilerHostGetSubMetrics)               \
  X(cuptiProfilerHostInitialize)                  \
  X(cuptiProfilerInitialize)                      \
  X(cuptiRangeProfilerCounterDataImageInitialize) \
  X(cuptiRangeProfilerDecodeData)                 \
  X(cuptiRangeProfilerDisable)                    \
  X(cuptiRangeProfilerEnable)                     \
  X(cuptiRangeProfilerGetCounterDataSize)         \
  X(cuptiRangeProfilerSetConfig)                  \
  X(cuptiRangeProfilerStart)                      \
  X(cuptiRangeProfilerStop)

struct Functions {
#define MPIPROF_MEMBER(name) decltype(&::name) name;
  MPIPROF_PROFILER_FUNCTIONS(MPIPROF_MEMBER)
#undef MPIPROF_MEMBER
};

using cuda::driver;

inline Functions functions;
inline Segment* segment;
inline CountersCell* status;

bool load_functions();

// Ends all measuring in this process. The agent tells the user at once.
void deny(Denial cause, StringId detail);
void deny_for_lack_of_memory();
inline bool is_denied() { return observe(status->denial) != Denial::kNone; }

// Denies, unless the result is a success.
bool succeeded(const char* function, CUptiResult result);

#define MPIPROF_CALL(function, parameters) succeeded(#function, functions.function(&parameters))

#define MPIPROF_PARAMETERS(type, name) \
  type name{};                         \
  name.structSize = type##_STRUCT_SIZE

}  // namespace mpiprof::counters
