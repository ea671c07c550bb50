/* With -DSTEP=name, a plug-in whose function of that name calls MPI_Barrier. Without, a program that
 * links no MPI and loads plug-ins in turn: plug_in MODE [PATH FUNCTION CALLS]...
 * MODE is a sum of dlopen's flags, or 0 for dlmopen. The first plug-in starts MPI and stays. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef STEP
#include <mpi.h>
void start(void) { MPI_Init(0, 0); }
void end(void) { MPI_Finalize(); }
void STEP(int calls) {
  while (calls--) MPI_Barrier(MPI_COMM_WORLD);
}
#else
int main(int argc, char** argv) {
  const int mode = atoi(argv[1]);
  void* first = mode ? dlopen(argv[2], mode) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
  ((void (*)(void))dlsym(first, "start"))();
  for (int at = 2; at + 2 < argc; at += 3) {
    void* plug_in = dlopen(argv[at], mode);
    void (*step)(int) = dlsym(plug_in, argv[at + 1]);
    step(atoi(argv[at + 2]));
    printf("%p\n", step);
    dlclose(plug_in);
  }
  ((void (*)(void))dlsym(first, "end"))();
}
#endif
