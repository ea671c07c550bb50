// The range profiler of the double of libcupti. It hands out the images that an H100 gave, and
// leaves the host API to the real library. Like the real one, it gives no error for
//  - a pass with kernel tracing on, whose image has no FLOPs
//  - a sample whose passes ran on different kernels, or in a user range: they have no values
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "cupti_state.h"

namespace {

constexpr size_t kRoomForAnImage = 1 << 20;

struct Sample {
  uint8_t* image = nullptr;
  size_t passes_left = 0;
  bool is_auto_range = false, was_traced = false;
  std::set<std::string> kernels;
};

bool initialized, enabled;
std::atomic<bool> started;
int hardware = -1;
Sample& sample = *new Sample;

std::string in_folder(const std::string& name) {
  const char* folder = std::getenv("CUDA_DOUBLE_IMAGES");
  return std::string(folder ? folder : ".") + "/" + name;
}

void* real(const char* function) {
  const char* given = std::getenv("CUDA_DOUBLE_HOST_API");
  const std::filesystem::path path = given ? given : REAL_CUPTI;
  static void* host = dlopen((path.parent_path() / "libnvperf_host.so").c_str(), RTLD_LAZY);
  static void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_DEEPBIND);
  return host ? dlsym(library, function) : nullptr;
}

}  // namespace

bool gpu_double::count_kernel(const char* name, bool is_traced) {
  if (!started) return false;
  sample.kernels.insert(name);
  sample.was_traced |= is_traced;
  sample.passes_left -= sample.passes_left > 0;
  return true;
}

bool gpu_double::is_in_pass() { return started; }

#define FORWARD(name)                                                                   \
  CUptiResult cuptiProfilerHost##name(CUpti_Profiler_Host_##name##_Params* given) {     \
    REQUIRE(real(__func__), CUPTI_ERROR_NOT_INITIALIZED);                               \
    return reinterpret_cast<decltype(&cuptiProfilerHost##name)>(real(__func__))(given); \
  }
FORWARD(Initialize)
FORWARD(GetBaseMetrics)
FORWARD(GetSubMetrics)
FORWARD(ConfigAddMetrics)
FORWARD(GetConfigImageSize)
FORWARD(GetConfigImage)
FORWARD(GetNumOfPasses)
FORWARD(EvaluateToGpuValues)

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) {
  REQUIRE(gpu_double::driver().started, CUPTI_ERROR_NOT_INITIALIZED);
  initialized = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* given) {
  REQUIRE(initialized, CUPTI_ERROR_NOT_INITIALIZED);
  given->pChipName = "GH100";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* given) {
  REQUIRE(initialized && !enabled && given->ctx, CUPTI_ERROR_INVALID_OPERATION);
  enabled = true;
  given->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(&sample);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params*) {
  REQUIRE(enabled, CUPTI_ERROR_INVALID_OPERATION);
  started = enabled = false;
  sample = {};
  close(std::exchange(hardware, -1));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params* given) {
  REQUIRE(enabled && given->numMetrics, CUPTI_ERROR_INVALID_PARAMETER);
  given->counterDataSize = kRoomForAnImage;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* given) {
  REQUIRE(enabled && given->counterDataSize == kRoomForAnImage, CUPTI_ERROR_INVALID_PARAMETER);
  std::memset(given->pCounterData, 0, kRoomForAnImage);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* given) {
  CUpti_Profiler_Host_GetNumOfPasses_Params count{};
  count.structSize = CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE;
  count.configImageSize = given->configSize;
  count.pConfigImage = const_cast<uint8_t*>(given->pConfig);
  REQUIRE(enabled && !started && !cuptiProfilerHostGetNumOfPasses(&count),
          CUPTI_ERROR_INVALID_OPERATION);
  sample = {};
  sample.image = given->pCounterDataImage;
  sample.passes_left = given->replayMode == CUPTI_KernelReplay ? 1 : count.numOfPasses;
  sample.is_auto_range = given->range == CUPTI_AutoRange;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params*) {
  REQUIRE(sample.image && !started, CUPTI_ERROR_INVALID_OPERATION);
  if (hardware < 0) hardware = open(in_folder("hardware").c_str(), O_RDWR | O_CREAT, 0600);
  if (flock(hardware, LOCK_EX | LOCK_NB)) return CUPTI_ERROR_HARDWARE_BUSY;
  started = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* given) {
  REQUIRE(started, CUPTI_ERROR_INVALID_OPERATION);
  started = false;
  given->isAllPassSubmitted = !sample.passes_left;
  return CUPTI_SUCCESS;
}

#ifndef UP_TO_12_4
CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params*) {
  REQUIRE(sample.image && !started, CUPTI_ERROR_INVALID_OPERATION);
  if (!sample.passes_left && sample.kernels.size() == 1 && sample.is_auto_range) {
    std::ifstream(in_folder(sample.was_traced ? "while-tracing" : *sample.kernels.begin()))
        .read(reinterpret_cast<char*>(sample.image), kRoomForAnImage);
  }
  return CUPTI_SUCCESS;
}
#endif
