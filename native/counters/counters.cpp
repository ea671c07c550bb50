// The driver's callbacks. One thread at a time may work the profiler, and the other threads'
// launches wait for it: tracing is off, and they would be measured too.
#include "counters/counters.h"

#include <mutex>

#include "counters/hazards.h"
#include "counters/planner.h"
#include "cuda/activity.h"
#include "cuda/cupti_library.h"
#include "ring/clock.h"
#include "ring/recorder.h"

namespace mpiprof::counters {
namespace {

// Not for ever: the measured kernel may be waiting for the launch that is held.
constexpr int64_t kLongestHoldNs = 2 * kSecond;

enum class Role : uint8_t {
  kNone,
  kLaunch,
  kLaunchEx,
  kCooperative,
  kGraph,
  kWait,
  kBeginCapture,
  kEndCapture
};

constexpr std::pair<std::string_view, Role> kRoles[] = {
    {"cuLaunchKernel", Role::kLaunch},
    {"cuLaunchKernelEx", Role::kLaunchEx},
    {"cuLaunchCooperativeKernel", Role::kCooperative},
    {"cuGraphLaunch", Role::kGraph},  // It may hold NCCL's kernels.
    {"cuStreamWaitValue32", Role::kWait},
    {"cuStreamWaitValue64", Role::kWait},
    {"cuStreamBatchMemOp", Role::kWait},
    {"cuStreamBeginCapture", Role::kBeginCapture},
    {"cuStreamBeginCaptureToGraph", Role::kBeginCapture},
    {"cuStreamEndCapture", Role::kEndCapture},
};

struct Call {
  CUstream stream;
  Dimensions dimensions;
  bool is_cooperative;
  Launch launch;
  bool may_wait, has_profiler, is_measured, is_untraced;
  int64_t start_ns;
};

struct Stay {
  int32_t thread;
  int64_t start_ns, end_ns;
  Stay* earlier;
};

Role roles[cuda::kDriverCallIds];
bool uses_per_thread_stream[cuda::kDriverCallIds];
Planner* planner;

Mutex gate;
int calls_under_way;
bool is_profiler_taken, was_disturbed;

Mutex history;  // CUPTI's own threads take it.
FlatMap<bool> counted;
Stay* latest_stay;

MPIPROF_THREAD_LOCAL int depth;  // Our own calls, and CUPTI's, come back here too.
MPIPROF_THREAD_LOCAL Call current{};

void read_launch(const CUlaunchConfig& config) {
  current.stream = config.hStream;
  current.dimensions = {{config.gridDimX, config.gridDimY, config.gridDimZ},
                        {config.blockDimX, config.blockDimY, config.blockDimZ}};
  for (unsigned index = 0; index < config.numAttrs; ++index) {
    const CUlaunchAttribute& attribute = config.attrs[index];
    current.is_cooperative |=
        attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative;
  }
}

void read_arguments(Role role, const void* arguments) {
  if (role == Role::kLaunchEx) {
    if (auto* config = static_cast<const cuLaunchKernelEx_params*>(arguments)->config)
      read_launch(*config);
  } else if (role == Role::kLaunch || role == Role::kCooperative) {
    // The cooperative form has the same ones, less the last.
    const auto* given = static_cast<const cuLaunchKernel_params*>(arguments);
    read_launch({given->gridDimX, given->gridDimY, given->gridDimZ, given->blockDimX,
                 given->blockDimY, given->blockDimZ, 0, given->hStream, nullptr, 0});
    current.is_cooperative = role == Role::kCooperative;
  } else if (role == Role::kGraph) {
    current.stream = static_cast<const cuGraphLaunch_params*>(arguments)->hStream;
  } else {
    current.stream = *static_cast<const CUstream*>(arguments);
  }
}

Shape* identify_kernel(const char* mangled) {
  CUdevice device;
  if (!mangled || functions.cuCtxGetDevice(&device) != CUDA_SUCCESS) return nullptr;
  Shape* shape = find_shape(mangled, device, current.dimensions);
  if (!shape) return nullptr;
  Kernel& kernel = *shape->kernel;
  if (current.is_cooperative) kernel.note(Obstacle::kCooperative);
  if (kernel.verdict.may_wait_for_peers) kernel.note(Obstacle::kWaitsForPeers);
  if (kernel.verdict.is_excluded) kernel.note(Obstacle::kExcluded);
  current.may_wait =
      current.is_cooperative || kernel.verdict.may_wait_for_peers || kernel.verdict.is_excluded;
  return shape;
}

// Gives whether the profiler is free. The gate is locked either way.
bool wait_at_gate(int64_t deadline_ns) {
  for (gate.lock(); is_profiler_taken && now_ns() < deadline_ns; gate.lock()) {
    gate.unlock();
    sleep_ns(kMillisecond / 10);
  }
  return !is_profiler_taken;
}

void pass_gate() {
  wait_at_gate(current.start_ns + kLongestHoldNs);
  ++calls_under_way;
  if (current.launch.shape) planner->count(current.launch);
  if (is_profiler_taken) {
    was_disturbed = current.is_untraced = true;
  } else if (current.launch.shape && calls_under_way == 1 && !is_denied() &&
             planner->has_business_with(current.launch)) {
    is_profiler_taken = current.has_profiler = true;
    was_disturbed = false;
  }
  gate.unlock();
}

void remember_as_counted(uint32_t correlation) {
  std::lock_guard lock(history);
  counted.find_or_add({correlation});
}

void release_profiler(Recorder* recorder) {
  planner->profiler().resume_tracing();
  const int64_t end_ns = now_ns();
  // Setting the profiler up can take longer than a pass, and is no more the rank's fault.
  if (recorder && (current.is_untraced || end_ns - current.start_ns > kMillisecond)) {
    recorder->emit(PassEvent{current.start_ns, end_ns - current.start_ns,
                             current.is_untraced ? current.launch.correlation : 0,
                             recorder->thread().thread});
  }
  history.lock();
  latest_stay->end_ns = end_ns;
  // Most stays make no call that is traced, and must not add up.
  if (!current.is_untraced && !planner->has_waited()) {
    std::free(std::exchange(latest_stay, latest_stay->earlier));
  }
  history.unlock();
  std::lock_guard lock(gate);
  is_profiler_taken = current.has_profiler = false;
}

void take_profiler(Recorder* recorder) {
  history.lock();
  Stay* stay = recorder ? create<Stay>(recorder->thread().thread, now_ns(), INT64_MAX, latest_stay)
                        : nullptr;
  if (stay) latest_stay = stay;
  history.unlock();
  if (!stay) {
    std::lock_guard lock(gate);
    is_profiler_taken = current.has_profiler = false;
    return;
  }
  current.is_measured = planner->before(current.launch);
  current.is_untraced = planner->profiler().is_tracing_paused();
  if (!current.is_measured) release_profiler(recorder);
}

void enter(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Role role = roles[id];
  current = {};
  current.start_ns = now_ns();
  current.launch = {call.context, nullptr, call.correlationId};
  read_arguments(role, call.functionParams);
  if (!current.stream && uses_per_thread_stream[id]) current.stream = CU_STREAM_PER_THREAD;
  // What goes into a graph does not run now.
  if (role < Role::kBeginCapture && !is_capturing(current.stream)) {
    current.may_wait = true;
    if (role < Role::kGraph) current.launch.shape = identify_kernel(call.symbolName);
  }
  pass_gate();
  if (current.has_profiler) take_profiler(Recorder::get());
  if (current.is_untraced && current.launch.shape) remember_as_counted(call.correlationId);
}

void leave(Role role, CUresult result) {
  const bool has_run = result == CUDA_SUCCESS;
  if (role == Role::kBeginCapture && has_run) note_capture(+1);
  if (role == Role::kEndCapture && (has_run || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                    result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)) {
    note_capture(-1);
  }
  if (current.may_wait && has_run && !is_denied())
    note_work_that_may_wait(current.launch.context, current.stream);
  if (current.is_measured) {
    planner->after(observe(was_disturbed) || !has_run);
    release_profiler(Recorder::get());
  }
  if (const Shape* shape = current.launch.shape; shape && current.is_untraced && has_run) {
    const CandidateCell& kernel = *shape->kernel->cell;
    cuda::add_measured_launch(kernel.mangled, kernel.device, current.dimensions.grid,
                              current.dimensions.block, current.launch.correlation,
                              current.start_ns);
  }
  std::lock_guard lock(gate);
  --calls_under_way;
}

bool enable_callbacks(CUpti_SubscriberHandle subscriber) {
  const auto enable = [&](CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return succeeded("cuptiEnableCallback",
                     cuda::cupti.cuptiEnableCallback(1, subscriber, domain, id));
  };
  for (uint32_t id = 1; id < cuda::kDriverCallIds; ++id) {
    const char* name = nullptr;
    cuda::cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    for (const auto& [stem, role] : kRoles) {
      if (!name || std::string_view(name, std::strcspn(name, "_")) != stem) continue;
      roles[id] = role;
      uses_per_thread_stream[id] = std::strstr(name, "_ptsz");
      if (!enable(CUPTI_CB_DOMAIN_DRIVER_API, id)) return false;
    }
  }
  return enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
}

}  // namespace

void start(Segment& own_segment, CUpti_SubscriberHandle subscriber) {
  const char* metrics = std::getenv(kMetricsVariable);
  if (!metrics || !*metrics || !(status = own_segment.add(CountersCell{}))) return;
  segment = &own_segment;
  segment->show_to_agent(*status);
  if (load_functions() && load_filters() && enable_callbacks(subscriber))
    publish(planner, create<Planner>());
}

bool is_on() { return observe(planner); }

void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (!is_on() || id >= cuda::kDriverCallIds || roles[id] == Role::kNone) return;
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (!depth++) enter(id, call);
  } else if (depth) {
    if (depth == 1) leave(roles[id], *static_cast<const CUresult*>(call.functionReturnValue));
    --depth;
  }
}

void on_context_end(CUcontext context) {
  if (!is_on() || depth) return;
  const bool is_free = wait_at_gate(now_ns() + kLongestHoldNs);
  is_profiler_taken = true;
  gate.unlock();
  forget_hazards_of(context);
  if (!is_free) return;
  planner->forget_context(context);
  std::lock_guard lock(gate);
  is_profiler_taken = false;
}

bool was_counted(uint32_t correlation) {
  std::lock_guard lock(history);
  return counted.find({correlation});
}

bool was_in_our_hands(int32_t thread, int64_t time_ns) {
  std::lock_guard lock(history);
  for (const Stay* stay = latest_stay; stay && stay->end_ns >= time_ns; stay = stay->earlier) {
    if (stay->thread == thread && stay->start_ns <= time_ns) return true;
  }
  return false;
}

}  // namespace mpiprof::counters
