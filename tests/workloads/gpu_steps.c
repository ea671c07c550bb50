/* Does what its arguments say, in order: gpu_steps start launch:3 sync ... */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device_work.h"

extern char** environ;
int step_on_the_doubles(const char* step, const char* value) __attribute__((weak));

static void* launch_one(void* unused) {
  device_axhelm(0, 1000);
  return unused;
}

static void give(void** buffer, size_t* size, size_t* most) { *buffer = calloc(*size = 1 << 20, 1), *most = 0; }
static void ignore(void) {}

/* As torch.profiler does: unless someone has subscribed, it takes the activity buffers. */
static void start_own_profiler(void) {
  void *cupti = dlopen("libcupti.so.13", RTLD_NOW), *subscriber;
  int (*subscribe)(void*, void*, void*) = dlsym(cupti, "cuptiSubscribe");
  int (*take_buffers)(void*, void*) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
  puts(subscribe(&subscriber, ignore, NULL) || take_buffers(give, ignore) ? "refused" : "profiling");
}

int main(int argc, char** argv) {
  nvtxRangeId_t started = 0;
  for (int at = 1; at < argc; ++at) {
    const char* step = strtok(strdup(argv[at]), ":");
    const char* value = strtok(NULL, "");
    const long number = value ? atol(value) : 0;
    if (!strcmp(step, "start")) device_start();
    else if (!strcmp(step, "launch")) for (long n = 0; n < number; ++n) device_axhelm(0, 5);
    else if (!strcmp(step, "first")) device_axhelm(0, 1000 * number);
    else if (!strcmp(step, "second")) device_axhelm(1, 1000 * number);
    /* As long as the kernel of this name took in the recording of its counters. */
    else if (!strcmp(step, "like_h100")) for (long n = 0; n < number; ++n) device_axhelm(0, 73);
    else if (!strcmp(step, "nccl")) device_nccl(1000 * number);
    else if (!strcmp(step, "cooperative")) device_cooperative(1000 * number);
    else if (!strcmp(step, "host")) device_host_function(1000 * number);
    else if (!strcmp(step, "graph")) device_graph(number);
    else if (!strcmp(step, "upload")) device_upload_pageable(1000 * number);
    else if (!strcmp(step, "migrate")) device_migrate_both_ways();
    else if (!strcmp(step, "sync")) device_synchronize();
    else if (!strcmp(step, "reset")) device_reset();
    else if (!strcmp(step, "push")) nvtxRangePushA(value);
    else if (!strcmp(step, "pop")) nvtxRangePop();
    else if (!strcmp(step, "begin")) started = nvtxRangeStartA(value);
    else if (!strcmp(step, "end")) nvtxRangeEnd(started);
    else if (!strcmp(step, "capture")) device_capture(number);
    else if (!strcmp(step, "profiler")) start_own_profiler();
    else if (!strcmp(step, "retitle")) for (char** entry = environ; *entry; ++entry) memset(*entry, ' ', strlen(*entry));
    else if (!strcmp(step, "_exit")) _exit(0);
    else if (!strcmp(step, "sleep")) usleep(1000 * number);
    else if (!strcmp(step, "kill")) raise(SIGKILL);
    else if (!strcmp(step, "fork")) fork() ? (void)wait(NULL) : exit(0);
    else if (!strcmp(step, "thread")) {
      pthread_t thread;
      pthread_create(&thread, NULL, launch_one, NULL);
      pthread_join(thread, NULL);
    } else if (!step_on_the_doubles || !step_on_the_doubles(step, value)) return 2;
  }
  puts("done");
}
