#include <dlfcn.h>
#include <time.h>

#include <cstdlib>
#include <sstream>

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
  if (cuInit(0) == CUDA_SUCCESS && driver().tool) driver().tool->on_context_created();
}

}  // namespace gpu_double

CUresult cuDriverGetVersion(int* version) {
  const char* given = std::getenv("CUDA_DOUBLE_DRIVER");
  *version = given ? std::atoi(given) : 13000;
  return CUDA_SUCCESS;
}

namespace {

struct Gpu {
  int index;
  int numa_node;

  CUuuid uuid() const {
    CUuuid uuid{};
    uuid.bytes[15] = index;
    return uuid;
  }
};

std::vector<Gpu> visible;

std::vector<std::string> listed(const char* text) {
  std::vector<std::string> entries;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) entries.push_back(entry);
  return entries;
}

// A GPU's UUID ends with its index, so the last digit of either kind of entry names it.
void find_visible() {
  const char* numa = std::getenv("CUDA_DOUBLE_NUMA");
  std::vector<Gpu> all;
  for (const auto& node : listed(numa ? numa : "0"))
    all.push_back({int(all.size()), std::stoi(node)});
  const char* wanted = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!wanted) visible = all;
  for (const auto& entry : listed(wanted ? wanted : "")) {
    const size_t index = entry.back() - '0';
    if (index >= all.size()) break;
    visible.push_back(all[index]);
  }
}

}  // namespace

CUresult cuInit(unsigned) {
  gpu_double::Driver& driver = gpu_double::driver();
  if (driver.started) return CUDA_SUCCESS;
  find_visible();
  if (visible.empty()) return CUDA_ERROR_NO_DEVICE;
  const bool is_replay = !driver.devices.empty();
  for (uint32_t id = 0; id < visible.size() && !is_replay; ++id) {
    CUpti_ActivityDevice5 device{};
    device.kind = CUPTI_ACTIVITY_KIND_DEVICE;
    device.id = id;
    device.name = "NVIDIA double";
    device.uuid = visible[id].uuid();
    device.isCudaVisible = 1;
    driver.devices.push_back(gpu_double::Record::of(device));
  }
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (void* library = path ? dlopen(path, RTLD_NOW) : nullptr) {
    auto* inject = reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"));
    if (inject && !inject()) std::abort();
  }
  driver.started = true;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = visible.size();
  return gpu_double::driver().started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return size_t(ordinal) < visible.size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  *uuid = visible.at(device).uuid();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = visible.at(device).numa_node;
  return attribute == CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// How cuda-python finds every other function.
CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  *function = dlsym(self, (name + std::string("_v2")).c_str());
  if (!*function) *function = dlsym(self, name);
  return CUDA_SUCCESS;
}
