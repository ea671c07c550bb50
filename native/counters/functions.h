// The functions of libcupti and libcuda that only counters need. An older CUPTI lacks some.
#pragma once

#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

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

#define MPIPROF_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetDevice)                 \
  X(cuCtxSynchronize)               \
  X(cuDeviceGetAttribute)           \
  X(cuDeviceGetUuid_v2)             \
  X(cuEventCreate)                  \
  X(cuEventQuery)                   \
  X(cuEventRecord)                  \
  X(cuStreamIsCapturing)

struct Functions {
#define MPIPROF_MEMBER(name) decltype(&::name) name;
  MPIPROF_PROFILER_FUNCTIONS(MPIPROF_MEMBER)
  MPIPROF_DRIVER_FUNCTIONS(MPIPROF_MEMBER)
#undef MPIPROF_MEMBER
};

inline Functions functions;
inline Segment* segment;
inline CountersCell* status;

bool load_functions();

// Ends all measuring in this process. The agent tells the user at once.
void deny(Denial cause, StringId detail);
inline bool is_denied() { return observe(status->denial) != Denial::kNone; }

// Denies, unless the result is a success.
bool succeeded(const char* function, CUptiResult result);

#define MPIPROF_CALL(function, parameters) succeeded(#function, functions.function(&parameters))

#define MPIPROF_PARAMETERS(type, name) \
  type name{};                         \
  name.structSize = type##_STRUCT_SIZE

}  // namespace mpiprof::counters
