#include "cuda/waiting.h"

#include "cuda/activity.h"
#include "cuda/cupti_library.h"
#include "ring/recorder.h"

namespace mpiprof::cuda {
namespace {

const char* names[kDriverCallIds];
StringId interned[kDriverCallIds];

}  // namespace

void watch_waiting_calls(CUpti_SubscriberHandle subscriber) {
  for (uint32_t id = 1; id < kDriverCallIds; ++id) {
    const char* name = nullptr;
    cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    if (name && (std::strstr(name, "Synchronize") ||
                 (std::strstr(name, "cuMemcpy") && !std::strstr(name, "Async")))) {
      names[id] = name;
      cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
}

void note_waiting_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  Recorder* recorder = id < kDriverCallIds && names[id] ? Recorder::get() : nullptr;
  if (!recorder) return;
  OpenCudaCallCell& open = recorder->total(0, 0, [] { return OpenCudaCallCell{}; });
  if (call.callbackSite == CUPTI_API_EXIT) {
    open.start_ns = 0;
    ++recorder->thread().finished;
    return;
  }
  if (!observe(interned[id]))
    publish(interned[id], recorder->segment().intern({names[id], std::strcspn(names[id], "_")}));
  open.function = observe(interned[id]);
  open.thread = recorder->thread().thread;
  publish(open.start_ns, recorder->now_ns());
}

}  // namespace mpiprof::cuda
