#include "counters/gpu.h"

#include <cmath>

namespace mpiprof::counters {
namespace {

bool is_among(const char** names, size_t count, std::string_view wanted) {
  return std::any_of(names, names + count, [&](const char* name) { return wanted == name; });
}

bool chip_has(const Gpu& gpu, const char* metric) {
  const char* suffix = std::strchr(metric, '.');
  for (int type = 0; suffix && type < CUPTI_METRIC_TYPE__COUNT; ++type) {
    MPIPROF_PARAMETERS(CUpti_Profiler_Host_GetBaseMetrics_Params, bases);
    bases.pHostObject = gpu.host;
    bases.metricType = CUpti_MetricType(type);
    if (functions.cuptiProfilerHostGetBaseMetrics(&bases) != CUPTI_SUCCESS ||
        !is_among(bases.ppMetricNames, bases.numMetrics, {metric, size_t(suffix - metric)})) {
      continue;
    }
    MPIPROF_PARAMETERS(CUpti_Profiler_Host_GetSubMetrics_Params, below);
    below.pHostObject = gpu.host;
    below.metricType = bases.metricType;
    below.pMetricName = metric;  // CUPTI 12 refuses a name without its suffix.
    return functions.cuptiProfilerHostGetSubMetrics(&below) == CUPTI_SUCCESS &&
           is_among(below.ppSubMetrics, below.numOfSubmetrics, suffix);
  }
  return false;
}

// The variable reads "a,b|c": a, and the first of b and c that the chip has.
bool choose_metrics(Gpu& gpu) {
  char* wanted = strdup(std::getenv(kMetricsVariable));
  const size_t most = wanted ? std::count(wanted, wanted + std::strlen(wanted), ',') + 1 : 0;
  gpu.metrics = static_cast<const char**>(std::calloc(most, sizeof *gpu.metrics));
  if (!wanted || !gpu.metrics) return false;
  while (char* choices = strsep(&wanted, ",")) {
    char* metric;
    while ((metric = strsep(&choices, "|")) && !chip_has(gpu, metric)) continue;
    if (metric && !is_among(gpu.metrics, gpu.metric_count, metric))
      gpu.metrics[gpu.metric_count++] = metric;
  }
  return true;
}

bool open_host(Gpu& gpu, CUdevice device) {
  int is_mps = 0;
  driver.cuDeviceGetAttribute(&is_mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device);
  if (is_mps) return deny(Denial::kMps, 0), false;
  driver.cuDeviceGetUuid_v2(&gpu.uuid, device);

  MPIPROF_PARAMETERS(CUpti_Profiler_Initialize_Params, initialize);
  MPIPROF_PARAMETERS(CUpti_Device_GetChipName_Params, chip);
  chip.deviceIndex = device;
  if (!MPIPROF_CALL(cuptiProfilerInitialize, initialize) ||
      !MPIPROF_CALL(cuptiDeviceGetChipName, chip)) {
    return false;
  }
  gpu.chip = segment->intern(chip.pChipName);

  MPIPROF_PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host);
  host.profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER;
  host.pChipName = chip.pChipName;
  if (!MPIPROF_CALL(cuptiProfilerHostInitialize, host)) return false;
  gpu.host = host.pHostObject;
  return true;
}

bool schedule(Gpu& gpu) {
  MPIPROF_PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add);
  add.pHostObject = gpu.host;
  add.ppMetricNames = gpu.metrics;
  add.numMetrics = gpu.metric_count;
  MPIPROF_PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
  size.pHostObject = gpu.host;
  if (!MPIPROF_CALL(cuptiProfilerHostConfigAddMetrics, add) ||
      !MPIPROF_CALL(cuptiProfilerHostGetConfigImageSize, size)) {
    return false;
  }
  gpu.config_bytes = size.configImageSize;
  gpu.config = static_cast<uint8_t*>(std::malloc(gpu.config_bytes));

  MPIPROF_PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, image);
  MPIPROF_PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, count);
  image.pHostObject = gpu.host;
  image.configImageSize = count.configImageSize = gpu.config_bytes;
  image.pConfigImage = count.pConfigImage = gpu.config;
  if (!gpu.config || !MPIPROF_CALL(cuptiProfilerHostGetConfigImage, image) ||
      !MPIPROF_CALL(cuptiProfilerHostGetNumOfPasses, count)) {
    return false;
  }
  gpu.passes = count.numOfPasses;
  return true;
}

}  // namespace

Gpu* Gpu::of(CUdevice device) {
  static FlatMap<Gpu*> known;
  Gpu** place = known.find_or_add({uint64_t(device)});
  if (place && *place) return *place;
  Gpu* gpu = place ? create<Gpu>() : nullptr;
  if (gpu && open_host(*gpu, device) && choose_metrics(*gpu) && schedule(*gpu)) return *place = gpu;
  deny_for_lack_of_memory();  // Unless another cause is known.
  return nullptr;
}

void Gpu::evaluate(const uint8_t* image, size_t image_bytes, double* values) const {
  MPIPROF_PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate);
  evaluate.pHostObject = host;
  evaluate.pCounterDataImage = image;
  evaluate.counterDataImageSize = image_bytes;
  evaluate.ppMetricNames = metrics;
  evaluate.numMetrics = metric_count;
  evaluate.pMetricValues = values;
  if (functions.cuptiProfilerHostEvaluateToGpuValues(&evaluate) != CUPTI_SUCCESS)
    std::fill_n(values, metric_count, NAN);
}

}  // namespace mpiprof::counters
