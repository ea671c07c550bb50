// An injected library that asks CUPTI for what mpiprof does, and throws it away: the floor.
#include <cupti.h>

#include <cstdlib>
#include <cstring>
#include <initializer_list>

extern "C" int InitializeInjection() {
  cuptiActivityRegisterCallbacks(
      [](uint8_t** buffer, size_t* size, size_t* most_records) {
        *buffer = static_cast<uint8_t*>(std::calloc(*size = 256 << 10, 1));
        *most_records = 0;
      },
      [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { std::free(buffer); });
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                    CUPTI_ACTIVITY_KIND_MEMSET}) {
    cuptiActivityEnable(kind);
  }
  for (uint32_t id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id) {
    const char* name = nullptr;
    cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    if (name && (std::strstr(name, "cuLaunch") || std::strstr(name, "Synchronize")))
      cuptiActivityEnableDriverApi(id, 1);
  }
  return 1;
}
