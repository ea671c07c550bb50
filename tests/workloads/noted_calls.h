/* For programs that write "function bytes" to calls.RANK for each call, on 4 ranks.
 * With -DLARGE they use the large-count forms. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LARGE
typedef MPI_Count Count;
typedef MPI_Aint Offset;
#define COUNTED(bytes, name, ...) note(#name, bytes, name##_c(__VA_ARGS__))
#else
typedef int Count;
typedef int Offset;
#define COUNTED(bytes, name, ...) note(#name, bytes, name(__VA_ARGS__))
#endif
#define CALL(name, ...) note(#name, 0, name(__VA_ARGS__))
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))
#define WORLD MPI_COMM_WORLD

/* A collective, and then its non-blocking form. */
#define BOTH(bytes, name, iname, ...)           \
  COUNTED(bytes, name, __VA_ARGS__);            \
  COUNTED(bytes, iname, __VA_ARGS__, &request); \
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE)

static FILE* calls;
static int rank, next, previous, out[4096], in[4096];
static MPI_Request request;
static MPI_Status* volatile no_statuses = MPI_STATUSES_IGNORE;

static void note(const char* name, long bytes, int result) {
  CHECK(result == MPI_SUCCESS);
  fprintf(calls, "%s %ld\n", name, bytes);
}

static void start(int* argc, char*** argv) {
  char name[32];
  int provided;
  MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(WORLD, &rank);
  next = (rank + 1) % 4, previous = (rank + 3) % 4;
  snprintf(name, sizeof name, "calls.%d", rank);
  calls = fopen(name, "w");
  note("MPI_Init_thread", 0, MPI_SUCCESS);
}
