#include <dlfcn.h>
#include <time.h>

#include <cstdlib>

#include "driver.h"

namespace gpu_double {

Driver& driver() {
  static auto* one = new Driver;
  return *one;
}

uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

void sleep_until(uint64_t time) {
  const timespec until{time_t(time / 1'000'000'000), long(time % 1'000'000'000)};
  while (now() < time) clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, nullptr);
}

void start() {
  cuInit(0);
  if (driver().tool) driver().tool->on_context_created();
}

}  // namespace gpu_double

CUresult cuDriverGetVersion(int* version) {
  const char* given = std::getenv("CUDA_DOUBLE_DRIVER");
  *version = given ? std::atoi(given) : 13000;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (path && !gpu_double::driver().started) {
    void* library = dlopen(path, RTLD_NOW);
    auto* inject =
        reinterpret_cast<int (*)()>(library ? dlsym(library, "InitializeInjection") : nullptr);
    if (!inject || !inject()) std::abort();
  }
  gpu_double::driver().started = true;
  return CUDA_SUCCESS;
}
