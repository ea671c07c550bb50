#include "counters/profiler.h"

#include <cmath>

#include "counters/trace_pause.h"
#include "counters/turn.h"
#include "ring/clock.h"

namespace mpiprof::counters {
namespace {

template <typename T>
bool renew(T*& array, size_t count) {
  std::free(array);
  return (array = static_cast<T*>(std::calloc(count, sizeof(T))));
}

bool out_of_memory() {
  deny_for_lack_of_memory();
  return false;
}

}  // namespace

bool Profiler::begin_pass(CUcontext context, const Gpu& gpu, Shape& shape, bool replays) {
  has_begun_pass_ = true;
  if (!pause_trace()) shape.kernel->note_traced_pass();
  if (enable(context) && (sample_ || start_sample(gpu, shape, replays))) {
    MPIPROF_PARAMETERS(CUpti_RangeProfiler_Start_Params, start);
    start.pRangeProfilerObject = object_;
    if (MPIPROF_CALL(cuptiRangeProfilerStart, start)) return true;
  }
  disable();
  return false;
}

bool Profiler::end_pass(bool disturbed) {
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop);
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode);
  stop.pRangeProfilerObject = decode.pRangeProfilerObject = object_;
  const bool is_sound =
      MPIPROF_CALL(cuptiRangeProfilerStop, stop) && driver.cuCtxSynchronize() == CUDA_SUCCESS &&
      MPIPROF_CALL(cuptiRangeProfilerDecodeData, decode) && !decode.numOfRangeDropped && !disturbed;
  if (!is_sound) {
    sample_->passes_done = 0;
    shape_->kernel->note(Obstacle::kDisturbed);
    disable();
    return false;
  }
  // After each pass, since the process may end before the next.
  store_values();
  sample_->end_ns = now_ns();
  const uint16_t done = sample_->replayed ? sample_->passes : sample_->passes_done + 1;
  publish(sample_->passes_done, done);
  if (done < sample_->passes) return false;
  sample_ = nullptr;
  return true;
}

void Profiler::resume_tracing() {
  if (std::exchange(has_begun_pass_, false)) resume_trace();
}

void Profiler::disable() {
  sample_ = nullptr;
  context_ = nullptr;
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_Disable_Params, disable);
  disable.pRangeProfilerObject = std::exchange(object_, nullptr);
  if (disable.pRangeProfilerObject) MPIPROF_CALL(cuptiRangeProfilerDisable, disable);
  give_up_turn();
}

bool Profiler::enable(CUcontext context) {
  if (object_) return true;
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context_ = context;
  if (!MPIPROF_CALL(cuptiRangeProfilerEnable, enable)) return false;
  return (object_ = enable.pRangeProfilerObject);
}

bool Profiler::start_sample(const Gpu& gpu, Shape& shape, bool replays) {
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = object_;
  size.pMetricNames = gpu.metrics;
  size.numMetrics = gpu.metric_count;
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = 1;
  if (!MPIPROF_CALL(cuptiRangeProfilerGetCounterDataSize, size)) return false;
  // CUPTI holds the last image until it is given the next.
  uint8_t* last_image = std::exchange(image_, nullptr);
  if (!renew(image_, image_bytes_ = size.counterDataSize)) return out_of_memory();

  MPIPROF_PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, initialize);
  MPIPROF_PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, config);
  initialize.pRangeProfilerObject = config.pRangeProfilerObject = object_;
  initialize.counterDataSize = config.counterDataImageSize = image_bytes_;
  initialize.pCounterData = config.pCounterDataImage = image_;
  config.configSize = gpu.config_bytes;
  config.pConfig = gpu.config;
  config.range = CUPTI_AutoRange;
  config.replayMode = replays ? CUPTI_KernelReplay : CUPTI_UserReplay;
  config.maxRangesPerPass = 1;
  config.numNestingLevels = config.minNestingLevel = config.targetNestingLevel = 1;
  if (!MPIPROF_CALL(cuptiRangeProfilerCounterDataImageInitialize, initialize) ||
      !MPIPROF_CALL(cuptiRangeProfilerSetConfig, config)) {
    return false;
  }
  std::free(last_image);
  gpu_ = &gpu;
  shape_ = &shape;
  return make_cells(gpu, shape, replays) || out_of_memory();
}

bool Profiler::make_cells(const Gpu& gpu, const Shape& shape, bool replays) {
  SampleCell cell;
  cell.candidate = segment->id_of(shape.kernel->cell);
  cell.chip = gpu.chip;
  cell.passes = gpu.passes;
  cell.replayed = replays;
  cell.start_ns = cell.end_ns = now_ns();
  cell.usual_ns = observe(shape.usual_ns);
  const auto& [grid, block] = shape.dimensions;
  cell.grid_x = grid[0], cell.grid_y = grid[1], cell.grid_z = grid[2];
  cell.block_x = block[0], cell.block_y = block[1], cell.block_z = block[2];
  if (!renew(cells_, gpu.metric_count) || !renew(values_, gpu.metric_count) ||
      !(sample_ = segment->add(cell))) {
    return false;
  }
  for (size_t index = 0; index < gpu.metric_count; ++index) {
    ValueCell value;
    value.sample = segment->id_of(sample_);
    value.metric = segment->intern(gpu.metrics[index]);
    value.value = NAN;
    if (!(cells_[index] = segment->add(value))) return false;
  }
  return true;
}

void Profiler::store_values() {
  gpu_->evaluate(image_, image_bytes_, values_);
  for (size_t index = 0; index < gpu_->metric_count; ++index) cells_[index]->value = values_[index];
}

}  // namespace mpiprof::counters
