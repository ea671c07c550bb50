// The profiling interface of an OpenACC runtime that gives lines and waits. It is built under the
// name of each vendor's library, with that vendor's DEVICE_TYPE.
#include <dlfcn.h>

#include <cstdlib>
#include <istream>
#include <map>
#include <string>

namespace {

// acc_prof_info and acc_launch_event_info, as the standard lays them out.
struct ProfInfo {
  int event, valid_bytes = sizeof(ProfInfo), version = 201711;
  DEVICE_TYPE device_type = 5;
  int device = 0, thread = 0;
  long async = 0, queue = 0;
  const char *file = nullptr, *function = nullptr;
  int line = 0, end_line = 0, function_line = 0, function_end_line = 0;
};

struct LaunchInfo {
  int event, valid_bytes = sizeof(LaunchInfo), construct = 0, implicit = 0;
  void* tool = nullptr;
  const char* kernel = nullptr;
};

using Callback = void (*)(ProfInfo*, LaunchInfo*, void*);
std::multimap<int, Callback> callbacks;

}  // namespace

// The line reads: event, async, line, file, kernel. A dash is none.
void announce_openacc_event(std::istream& line) {
  if (callbacks.empty()) {
    using Register = void (*)(int, Callback, int);
    void* entry = dlsym(dlopen(std::getenv("ACC_PROFLIB"), RTLD_LAZY), "acc_register_library");
    reinterpret_cast<void (*)(Register, Register, void*)>(entry)(
        [](int event, Callback callback, int) { callbacks.emplace(event, callback); }, nullptr,
        nullptr);
  }
  ProfInfo place{};
  std::string file, kernel;
  line >> place.event >> place.async >> place.line >> file >> kernel;
  LaunchInfo launch{place.event};
  if (file != "-") place.file = file.c_str();
  if (kernel != "-") launch.kernel = kernel.c_str();
  for (auto [at, end] = callbacks.equal_range(place.event); at != end; ++at)
    at->second(&place, &launch, nullptr);
}
