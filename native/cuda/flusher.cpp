#include "cuda/flusher.h"

#include <signal.h>
#include <unistd.h>

#include <mutex>

#include "cuda/activity.h"
#include "cuda/cupti_library.h"
#include "ring/clock.h"

namespace mpiprof::cuda {
namespace {

constexpr int64_t kPeriodNs = 250 * kMillisecond;

pid_t owner;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed;
uint64_t flushes_wanted, flushes_done;
bool must_force, ending, is_held;

// False once the deadline has passed.
bool wait_for_change(int64_t deadline_ns) {
  const timespec deadline = to_timespec(deadline_ns);
  return pthread_cond_timedwait(&changed, &mutex, &deadline) == 0;
}

bool flush(bool forced) {
  align_clock();
  const CUptiResult result =
      cupti.cuptiActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  size_t dropped = 0;
  cupti.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  status->records_dropped += dropped;
  return result == CUPTI_SUCCESS;
}

void* keep_flushing(void*) {
  for (bool last = false; !last;) {
    pthread_mutex_lock(&mutex);
    const int64_t due_ns = now_ns() + kPeriodNs;
    while (flushes_wanted == flushes_done && wait_for_change(due_ns)) continue;
    const uint64_t wanted = flushes_wanted;
    const bool is_asked = Segment::get()->take_flush_request();
    const bool is_due = is_asked || wanted != flushes_done || !observe(is_held);
    const bool forced =
        is_due && (__atomic_exchange_n(&must_force, false, __ATOMIC_RELAXED) || is_asked);
    last = ending;
    // A flush calls back into us, so no lock may be held across it.
    pthread_mutex_unlock(&mutex);

    if (is_due && flush(forced) && last) status->state = CudaState::kFlushed;

    pthread_mutex_lock(&mutex);
    flushes_done = wanted;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
  }
  return nullptr;
}

bool request(bool forced, bool last, int64_t deadline_ns) {
  // A forked child has neither the thread nor a usable CUPTI, and would hang here.
  if (observe(owner) != getpid()) return false;
  pthread_mutex_lock(&mutex);
  if (!ending) ++flushes_wanted;
  if (forced) force_next_flush();
  ending |= last;
  const uint64_t wanted = flushes_wanted;
  pthread_cond_broadcast(&changed);
  while (flushes_done < wanted && wait_for_change(deadline_ns)) continue;
  const bool is_done = flushes_done >= wanted;
  pthread_mutex_unlock(&mutex);
  return is_done;
}

}  // namespace

bool start_flusher() {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&changed, &attributes);

  // The application's signals must never be delivered to our thread.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const bool started = pthread_create(&thread, nullptr, keep_flushing, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!started) return false;
  pthread_setname_np(thread, "mpiprof-flush");
  pthread_detach(thread);
  publish(owner, getpid());
  return true;
}

bool flush_what_has_finished(int64_t deadline_ns) { return request(false, false, deadline_ns); }
void hold_periodic_flushes(bool held) { publish(is_held, held); }
void force_next_flush() { publish(must_force, true); }
void flush_everything(int64_t deadline_ns) { request(true, false, deadline_ns); }
void flush_for_the_last_time(int64_t deadline_ns) { request(true, true, deadline_ns); }

}  // namespace mpiprof::cuda
