/* many_names NAMES LENGTH DOMAINS: each name once in each domain, and then 10 kernels and calls. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "device_work.h"

int main(int argc, char** argv) {
  const int names = atoi(argv[1]), length = atoi(argv[2]);
  char* text = malloc(length + 32);
  MPI_Init(&argc, &argv);
  for (int number = atoi(argv[3]); number; --number) {
    sprintf(text, "domain %d", number);
    nvtxDomainHandle_t domain = nvtxDomainCreateA(text);
    for (int name = 0; name < names; ++name) {
      nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
      range.messageType = NVTX_MESSAGE_TYPE_ASCII;
      range.message.ascii = text;
      sprintf(text, "%0*d", length, name);
      nvtxDomainRangePushEx(domain, &range);
      nvtxDomainRangePop(domain);
    }
  }
  device_start();
  for (int step = 0, sum; step < 10; ++step) {
    device_axhelm(0, 5);
    MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  device_synchronize();
  MPI_Finalize();
}
