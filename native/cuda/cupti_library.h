// libcupti, opened at run time so that a machine without one still runs the job.
#pragma once

#include <cupti.h>

#include "ring/segment.h"

namespace mpiprof::cuda {

#define MPIPROF_CUPTI_FUNCTIONS(X)              \
  X(cuptiActivityConfigureUnifiedMemoryCounter) \
  X(cuptiActivityEnable)                        \
  X(cuptiActivityFlushAll)                      \
  X(cuptiActivityGetNextRecord)                 \
  X(cuptiActivityGetNumDroppedRecords)          \
  X(cuptiActivityRegisterCallbacks)             \
  X(cuptiEnableCallback)                        \
  X(cuptiGetCallbackName)                       \
  X(cuptiGetResultString)                       \
  X(cuptiGetTimestamp)                          \
  X(cuptiGetVersion)                            \
  X(cuptiSetThreadIdType)                       \
  X(cuptiSubscribe)

struct Cupti {
#define MPIPROF_MEMBER(name) decltype(&::name) name;
  MPIPROF_CUPTI_FUNCTIONS(MPIPROF_MEMBER)
  MPIPROF_MEMBER(cuptiActivityEnableDriverApi)  // Null up to CUPTI 12.4.
#undef MPIPROF_MEMBER
  void* library;
  CUpti_SubscriberHandle subscriber;
};

inline Cupti cupti;
inline CudaCell* status;

// Fills `cupti` and notes in `status` which library it is, or why there is none.
bool open_cupti(Segment& segment);

// "cuptiSubscribe gave CUPTI_ERROR_... (39)"
StringId describe_failure(Segment& segment, const char* function, CUptiResult result);

// Describes a failure in `error`.
bool succeeded(const char* function, CUptiResult result, StringId& error);

#define MPIPROF_TRY(error, function, ...) succeeded(#function, cupti.function(__VA_ARGS__), error)

}  // namespace mpiprof::cuda
