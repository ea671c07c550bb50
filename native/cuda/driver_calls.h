// The driver's calls by their callback ids. They are looked up by name, so that those which a later
// CUPTI adds are found too.
#pragma once

#include <cstring>
#include <string_view>

#include "cuda/cupti_library.h"

namespace mpiprof::cuda {

inline constexpr uint32_t kDriverCallIds = 2048;
inline const char* driver_call_names[kDriverCallIds];

inline void look_up_driver_calls() {
  for (uint32_t id = 1; id < kDriverCallIds; ++id)
    cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &driver_call_names[id]);
}

// cuMemcpyDtoH_v2 and cuMemcpyDtoH_v2_ptds are both cuMemcpyDtoH. Empty for an unknown id.
inline std::string_view function_of(uint32_t id) {
  const char* name = id < kDriverCallIds ? driver_call_names[id] : nullptr;
  return name ? std::string_view{name, std::strcspn(name, "_")} : std::string_view{};
}

// A set of calls, chosen by their functions' names.
class DriverCalls {
 public:
  template <typename Wanted>
  void choose(Wanted wanted) {
    for (uint32_t id = 1; id < kDriverCallIds; ++id)
      chosen_[id] = driver_call_names[id] && wanted(function_of(id));
  }

  void choose_with(std::initializer_list<const char*> parts) {
    choose([&](std::string_view function) {
      return std::any_of(parts.begin(), parts.end(),
                         [&](const char* part) { return function.find(part) != function.npos; });
    });
  }

  bool has(uint32_t id) const { return id < kDriverCallIds && chosen_[id]; }

  // Some ids are of calls that the driver no longer has, so one success is enough.
  template <typename Enable>
  CUptiResult enable(Enable enable_one) const {
    CUptiResult best = CUPTI_ERROR_NOT_SUPPORTED;
    for (uint32_t id = 1; id < kDriverCallIds; ++id) {
      const CUptiResult result = chosen_[id] ? enable_one(id) : best;
      if (best != CUPTI_SUCCESS) best = result;
    }
    return best;
  }

  CUptiResult enable_callbacks() const {
    return enable([](uint32_t id) {
      return cupti.cuptiEnableCallback(1, cupti.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    });
  }

 private:
  bool chosen_[kDriverCallIds] = {};
};

// Those that start GPU work or wait for it. The runtime's calls are made of these.
inline DriverCalls recorded_calls;

inline void choose_recorded_calls() {
  recorded_calls.choose_with(
      {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "Prefetch", "Synchronize"});
}

}  // namespace mpiprof::cuda
