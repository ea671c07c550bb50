// The profiling interface of an OpenACC runtime that gives lines and waits, as NVIDIA's does.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <istream>
#include <map>
#include <string>

namespace gpu_double {

// acc_prof_info and acc_launch_event_info, as the standard lays them out.
struct ProfInfo {
  int event, valid_bytes = sizeof(ProfInfo), version = 201711, device_type = 5, device = 0,
             thread = 0;
  long async = 0, queue = 0;
  const char *file = nullptr, *function = nullptr;
  int line = 0;
};

struct LaunchInfo {
  int event, valid_bytes = sizeof(LaunchInfo), construct = 0, implicit = 0;
  void* tool = nullptr;
  const char* kernel = nullptr;
};

using AccCallback = void (*)(ProfInfo*, LaunchInfo*, void*);
inline std::multimap<int, AccCallback> acc_callbacks;

// The line reads: event, async, line, file, kernel. A dash is none.
inline void announce_openacc_event(std::istream& line) {
  if (acc_callbacks.empty()) {
    using Register = void (*)(int, AccCallback, int);
    void* entry = dlsym(dlopen(std::getenv("ACC_PROFLIB"), RTLD_LAZY), "acc_register_library");
    reinterpret_cast<void (*)(Register, Register, void*)>(entry)(
        [](int event, AccCallback callback, int) { acc_callbacks.emplace(event, callback); },
        nullptr, nullptr);
  }
  ProfInfo place{};
  std::string file, kernel;
  line >> place.event >> place.async >> place.line >> file >> kernel;
  LaunchInfo launch{place.event};
  if (file != "-") place.file = file.c_str();
  if (kernel != "-") launch.kernel = kernel.c_str();
  for (auto [at, end] = acc_callbacks.equal_range(place.event); at != end; ++at)
    at->second(&place, &launch, nullptr);
}

}  // namespace gpu_double
