// ../workloads/device_work.h on the doubles, with records built from NVIDIA's headers.
#include "device_work.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "driver.h"

using namespace gpu_double;

namespace {

std::mutex mutex;
std::atomic<uint32_t> correlations;
std::vector<std::pair<CUpti_ActivityKernel10, int64_t>> graph;

constexpr uintptr_t kFirstStream = 13;

template <typename Activity>
void enqueue(Activity activity, const Call& call, int64_t duration_ns) {
  driver().mutex.lock();
  activity.start = std::max(now() + 3000, driver().busy_until[call.stream]);
  driver().mutex.unlock();
  activity.end = activity.start + duration_ns;  // Reversed, if the duration is negative.
  activity.correlationId = call.correlation;
  activity.streamId = call.stream;
  run(Record::timed(activity), call.stream);
}

template <typename Work>
void make(Call call, Work work) {
  call.correlation = ++correlations;
  const uint64_t called = now();
  enter(call);
  mutex.lock();
  work(call);
  mutex.unlock();
  while (now() < called + 4000) continue;
  leave(call);
  if (driver().tool) driver().tool->on_call(call.id, called, now(), call.correlation);
}

void launch(uint32_t id, const char* name, int stream, long microseconds) {
  CUpti_ActivityKernel10 kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.name = name;
  kernel.gridX = 2, kernel.gridY = 3, kernel.gridZ = 1;
  kernel.blockX = 8, kernel.blockY = 4, kernel.blockZ = 2;
  kernel.registersPerThread = 24;
  kernel.staticSharedMemory = 512;
  kernel.dynamicSharedMemory = 1024;
  make({id, 0, kFirstStream + stream, name, {2, 3, 1}, {8, 4, 2}}, [&](const Call& call) {
    if (driver().capturing == call.stream) return graph.push_back({kernel, 1000 * microseconds});
    enqueue(kernel, call, 1000 * microseconds);
  });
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
  make({call, 0}, [](const Call&) {});
}

void device_axhelm(int stream, long microseconds) {
  launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "nvkernel_axhelm_omp__F1L614_1_", stream,
         microseconds);
}

void device_nccl(long microseconds) {
  launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "ncclDevKernel_AllReduce", 1, microseconds);
}

void device_cooperative(long microseconds) {
  launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel, "whole_grid", 1, microseconds);
}

void device_graph(int capturing) {
  const auto nothing = [](const Call&) {};
  if (capturing)
    return make({CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, 0, kFirstStream + 1}, nothing);
  make({CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, 0, kFirstStream + 1}, nothing);
  make({CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, 0, kFirstStream + 1}, [](const Call& call) {
    for (auto& [kernel, duration_ns] : std::exchange(graph, {})) {
      kernel.graphId = 1;
      enqueue(kernel, call, duration_ns);
    }
  });
}

void device_copy_to_host() {
  CUpti_ActivityMemcpy6 copy{};
  copy.kind = CUPTI_ACTIVITY_KIND_MEMCPY;
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  copy.bytes = kCopyBytes;
  make({CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, 0, kFirstStream},
       [&](const Call& call) { enqueue(copy, call, 2000); });
}

void device_upload_pageable(long microseconds) {
  CUpti_ActivityMemcpy6 copy{};
  copy.kind = CUPTI_ACTIVITY_KIND_MEMCPY;
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  copy.bytes = kPageableBytesAMicrosecond * microseconds;
  make({CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2, 0, kFirstStream}, [&](const Call& call) {
    enqueue(copy, call, 1000 * microseconds);
    sleep_until(driver().busy_until[kFirstStream]);
  });
}

void device_migrate_both_ways() {
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, kManagedBytes);
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, kManagedBytes);
}

void device_synchronize() {
  const Call call{CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2, ++correlations};
  enter(call);
  cuCtxSynchronize();
  leave(call);
}

void device_reset() {
  if (driver().tool) driver().tool->on_device_reset();
}
