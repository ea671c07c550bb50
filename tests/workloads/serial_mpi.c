/* With -DLIBRARY, a stand-in for MPI such as serial builds of solvers ship; without, its user. */
int MPI_Send(const void* buffer, int count, int type, int destination, int tag, int comm);

#ifdef LIBRARY
int MPI_Send(const void* buffer, int count, int type, int destination, int tag, int comm) {
  return *(const int*)buffer + count + type + destination + tag + comm;
}
#ifdef WITH_PMPI /* It then is an MPI, of an unknown family. */
int PMPI_Init(void) { return 0; }
#endif
#else
#include <stdio.h>
int main(void) { printf("%d\n", MPI_Send(&(int){1}, 2, 3, 4, 5, 6)); }
#endif
