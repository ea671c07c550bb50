/* Every way of naming an NVTX range, in a program with no CUDA and no MPI. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc > 1) { /* That many different names, which start as the next argument does. */
    for (int step = 0; step < atoi(argv[1]); ++step) {
      char name[32];
      snprintf(name, sizeof name, "%s%d", argc > 2 ? argv[2] : "step ", step);
      nvtxRangePushA(name);
      nvtxRangePop();
    }
    return 0;
  }

  nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
  nvtxEventAttributes_t registered = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");

  nvtxRangePushA("never popped");
  const int depth = nvtxRangePushW(L"wide é€\U0001f600");
  nvtxDomainRangePushEx(domain, &registered);
  nvtxRangePop(); /* Each domain has its own stack. */
  usleep(20000);
  nvtxDomainRangePop(domain);
  const int unmatched = nvtxDomainRangePop(domain);
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &registered));
  nvtxRangeEnd(nvtxRangeStartA("it's \"quoted\" \x1b[31m\xff"));
  nvtxRangeEnd(12345);
  printf("%d %d %d\n", depth, unmatched < 0, nvtxDomainIsEnabled(domain));
  fflush(stdout);

  if (fork() == 0) {
    nvtxRangePop(); /* The parent's range is not the child's to end. */
    nvtxDomainRangePushEx(domain, &registered);
    nvtxDomainRangePop(domain);
    return 0;
  }
  wait(NULL);
}
