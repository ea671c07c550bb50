#include "cuda/buffers.h"

#include "cuda/activity.h"
#include "cuda/cupti_library.h"
#include "cuda/flusher.h"
#include "ring/clock.h"

namespace mpiprof::cuda {
namespace {

// An unforced flush withholds a whole buffer while one record in it is unfinished.
constexpr size_t kBufferBytes = 256 << 10;

// One kernel that never ends can hold back every later buffer. Past the first limit a forced flush
// frees them, for the times of the work that still runs. Past the second, CUPTI drops new records
// and counts them.
constexpr uint32_t kBuffersToForceAFlush = (64 << 20) / kBufferBytes;
constexpr uint32_t kMostBuffers = (128 << 20) / kBufferBytes;
constexpr uint32_t kFirstVersionToBearARefusal = 27;

uint64_t buffers_given, buffers_taken;

}  // namespace

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  const uint32_t held = observe(status->buffers_out);
  if (held >= kBuffersToForceAFlush) force_next_flush();
  const bool refuses = held >= kMostBuffers && status->cupti_version >= kFirstVersionToBearARefusal;
  *buffer = refuses ? nullptr : static_cast<uint8_t*>(std::calloc(kBufferBytes, 1));
  *size = *buffer ? kBufferBytes : 0;
  *most_records = 0;
  if (!*buffer) return;
  __atomic_fetch_add(&status->buffers_out, 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&buffers_given, 1, __ATOMIC_RELAXED);
}

void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  if (!buffer) return;
  add_records(buffer, used);
  std::free(buffer);
  __atomic_fetch_sub(&status->buffers_out, 1, __ATOMIC_RELEASE);
  __atomic_fetch_add(&buffers_taken, 1, __ATOMIC_RELEASE);
}

void wait_for_queued_work(int64_t deadline_ns) {
  const uint64_t given = observe(buffers_given);
  while (flush_what_has_finished(deadline_ns) && observe(buffers_taken) < given &&
         now_ns() < deadline_ns) {
    sleep_ns(kMillisecond);
  }
}

}  // namespace mpiprof::cuda
