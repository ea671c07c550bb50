// ../workloads/device_work.h on the doubles, with records built from NVIDIA's headers.
#include "device_work.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "driver.h"

using namespace gpu_double;

namespace {

std::mutex mutex;
uint64_t busy_until[2];
std::atomic<uint32_t> correlations;

// Makes a driver call that puts one piece of work on a stream.
template <typename Activity>
void submit(uint32_t call, Activity activity, int stream, int64_t duration_ns) {
  std::lock_guard lock(mutex);
  const uint64_t called = now();
  activity.correlationId = ++correlations;
  activity.streamId = 13 + stream;
  activity.start = std::max(called + 3000, busy_until[stream]);
  activity.end = activity.start + duration_ns;  // Reversed, if the duration is negative.
  busy_until[stream] = std::max(activity.start, activity.end);
  while (now() < called + 4000) continue;
  if (!driver().tool) return;
  driver().tool->on_work(Record::timed(activity));
  driver().tool->on_call(call, called, now(), activity.correlationId);
}

void migrate(CUpti_ActivityUnifiedMemoryCounterKind direction, size_t bytes) {
  CUpti_ActivityUnifiedMemoryCounter3 migration{};
  migration.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
  migration.counterKind = direction;
  migration.value = bytes;
  migration.start = now();
  sleep_until(migration.end = migration.start + 50'000);
  if (driver().tool) driver().tool->on_work(Record::timed(migration));
}

}  // namespace

void device_start() { start(); }

void device_capture(int on) {
  const auto call =
      on ? CUPTI_DRIVER_TRACE_CBID_cuProfilerStart : CUPTI_DRIVER_TRACE_CBID_cuProfilerStop;
  if (driver().tool) driver().tool->on_profiler_call(call, ++correlations);
}

void device_axhelm(int stream, long microseconds) {
  CUpti_ActivityKernel10 kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.name = "nvkernel_axhelm_omp__F1L614_1_";
  kernel.gridX = 2, kernel.gridY = 3, kernel.gridZ = 1;
  kernel.blockX = 8, kernel.blockY = 4, kernel.blockZ = 2;
  kernel.registersPerThread = 24;
  kernel.staticSharedMemory = 512;
  kernel.dynamicSharedMemory = 1024;
  submit(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, kernel, stream, 1000 * microseconds);
}

void device_copy_to_host() {
  CUpti_ActivityMemcpy6 copy{};
  copy.kind = CUPTI_ACTIVITY_KIND_MEMCPY;
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  copy.bytes = kCopyBytes;
  submit(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, copy, 0, 2000);
}

void device_migrate_both_ways() {
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, kManagedBytes);
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, kManagedBytes);
}

void device_synchronize() {
  const uint64_t called = now();
  mutex.lock();
  const uint64_t idle = std::max(busy_until[0], busy_until[1]);
  mutex.unlock();
  sleep_until(idle);
  if (!driver().tool) return;
  driver().tool->on_call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2, called, now(),
                         ++correlations);
}

void device_reset() {
  if (driver().tool) driver().tool->on_device_reset();
}
