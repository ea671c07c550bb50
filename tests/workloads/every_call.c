/* Point to point, collectives and communicators. Beside each call stand the bytes that it hands in. */
#include "noted_calls.h"

static void point_to_point(void) {
  static char attached[1 << 16];
  MPI_Request requests[12];
  MPI_Status status;
  MPI_Buffer_attach(attached, sizeof attached);

  /* Every message has the same tag and its own size, so only its number matches it. */
  for (int n = 0; n < 8; ++n) COUNTED(0, MPI_Irecv, in + 100 * n, 100, MPI_INT, n % 2 ? MPI_ANY_SOURCE : previous, n % 3 ? MPI_ANY_TAG : 1, WORLD, &requests[n]);
  CALL(MPI_Barrier, WORLD);
  COUNTED(4, MPI_Send, out, 1, MPI_INT, next, 1, WORLD);
  COUNTED(8, MPI_Bsend, out, 2, MPI_INT, next, 1, WORLD);
  COUNTED(12, MPI_Rsend, out, 3, MPI_INT, next, 1, WORLD);
  COUNTED(16, MPI_Ssend, out, 4, MPI_INT, next, 1, WORLD);
  COUNTED(20, MPI_Isend, out, 5, MPI_INT, next, 1, WORLD, &requests[8]);
  COUNTED(24, MPI_Ibsend, out, 6, MPI_INT, next, 1, WORLD, &requests[9]);
  COUNTED(28, MPI_Irsend, out, 7, MPI_INT, next, 1, WORLD, &requests[10]);
  COUNTED(32, MPI_Issend, out, 8, MPI_INT, next, 1, WORLD, &requests[11]);
  CALL(MPI_Waitall, 12, requests, no_statuses);

  MPI_Datatype strided;
  MPI_Type_vector(3, 2, 5, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  COUNTED(48, MPI_Sendrecv, out, 2, strided, next, 2, in, 99, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &status);
  CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 2);
  COUNTED(36, MPI_Sendrecv_replace, in, 9, MPI_INT, next, 3, previous, 3, WORLD, MPI_STATUS_IGNORE);

  COUNTED(0, MPI_Send, out, 50, MPI_INT, MPI_PROC_NULL, 0, WORLD);
  COUNTED(0, MPI_Irecv, in, 50, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
  CALL(MPI_Wait, &request, &status);

  COUNTED(0, MPI_Irecv, in, 1, MPI_INT, previous, 77, WORLD, &request);
  CALL(MPI_Cancel, &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);

  for (int n = 0; n < 4; ++n) COUNTED(0, MPI_Recv_init, in + 100 * n, 100, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &requests[n]);
  COUNTED(0, MPI_Send_init, out, 1, MPI_INT, next, 4, WORLD, &requests[4]);
  COUNTED(0, MPI_Bsend_init, out, 2, MPI_INT, next, 4, WORLD, &requests[5]);
  COUNTED(0, MPI_Rsend_init, out, 3, MPI_INT, next, 4, WORLD, &requests[6]);
  COUNTED(0, MPI_Ssend_init, out, 4, MPI_INT, next, 4, WORLD, &requests[7]);
  for (int round = 0; round < 2; ++round) {
    for (int n = 0; n < 4; ++n) CALL(MPI_Start, &requests[n]);
    CALL(MPI_Barrier, WORLD);
    for (int n = 0; n < 2; ++n) note("MPI_Start", 4 * (n + 1), MPI_Start(&requests[4 + n]));
    CALL(MPI_Waitall, 2, requests + 4, no_statuses);
    note("MPI_Startall", 12, MPI_Startall(1, requests + 6));
    note("MPI_Startall", 16, MPI_Startall(1, requests + 7));
    CALL(MPI_Waitall, 8, requests, no_statuses);
  }
  for (int n = 0; n < 8; ++n) CALL(MPI_Request_free, &requests[n]);
}

static void probes(void) {
  MPI_Message message;
  int found = 0;
  for (int n = 1; n <= 4; ++n) COUNTED(4 * n, MPI_Bsend, out, n, MPI_INT, next, 5, WORLD);
  CALL(MPI_Probe, MPI_ANY_SOURCE, 5, WORLD, MPI_STATUS_IGNORE);
  while (!found) CALL(MPI_Iprobe, previous, 5, WORLD, &found, MPI_STATUS_IGNORE);
  CALL(MPI_Mprobe, MPI_ANY_SOURCE, 5, WORLD, &message, MPI_STATUS_IGNORE);
  COUNTED(0, MPI_Recv, in, 9, MPI_INT, previous, 5, WORLD, MPI_STATUS_IGNORE);
  COUNTED(0, MPI_Mrecv, in, 9, MPI_INT, &message, MPI_STATUS_IGNORE);
  for (found = 0; !found;) CALL(MPI_Improbe, previous, 5, WORLD, &found, &message, MPI_STATUS_IGNORE);
  COUNTED(0, MPI_Imrecv, in, 9, MPI_INT, &message, &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  COUNTED(0, MPI_Recv, in, 9, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, MPI_STATUS_IGNORE);
}

static void completions(void) {
  enum { kMany = 40 };
  MPI_Request requests[kMany];
  int indices[kMany], index, done, found;
  for (int way = 0; way < 6; ++way) {
    for (int n = 0; n < kMany / 2; ++n) {
      COUNTED(0, MPI_Irecv, in + 50 * n, 50, MPI_INT, MPI_ANY_SOURCE, 10 + way, WORLD, &requests[2 * n]);
      COUNTED(4 * n, MPI_Isend, out, n, MPI_INT, next, 10 + way, WORLD, &requests[2 * n + 1]);
    }
    for (int left = kMany; left; left -= done) {
      done = 1;
      if (way == 0) CALL(MPI_Waitany, kMany, requests, &index, MPI_STATUS_IGNORE);
      if (way == 1) CALL(MPI_Waitsome, kMany, requests, &done, indices, no_statuses);
      if (way == 2) CALL(MPI_Testany, kMany, requests, &index, &done, MPI_STATUS_IGNORE);
      if (way == 3) CALL(MPI_Testsome, kMany, requests, &done, indices, no_statuses);
      if (way == 4) CALL(MPI_Testall, kMany, requests, &found, no_statuses), done = found * kMany;
      if (way == 5) {
        CALL(MPI_Request_get_status, requests[left - 1], &found, &(MPI_Status){0});
        CALL(MPI_Test, &requests[left - 1], &done, MPI_STATUS_IGNORE);
      }
    }
  }
}

static void collectives(void) {
  const Count uneven[4] = {1, 2, 3, 4}, mine[4] = {rank + 1, rank + 1, rank + 1, rank + 1}, twos[4] = {2, 2, 2, 2};
  const Offset places[4] = {0, 40, 80, 120};
  const MPI_Datatype mixed[4] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
  const MPI_Datatype same[4] = {mixed[rank], mixed[rank], mixed[rank], mixed[rank]};
  const MPI_Datatype none = MPI_DATATYPE_NULL;
  const int root = rank == 2, own = 4 * (rank + 1);

  CALL(MPI_Ibarrier, WORLD, &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  BOTH(root * 20, MPI_Bcast, MPI_Ibcast, in, 5, MPI_INT, 2, WORLD);
  BOTH(24, MPI_Reduce, MPI_Ireduce, out, in, 6, MPI_INT, MPI_SUM, 2, WORLD);
  BOTH(28, MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, in, 7, MPI_INT, MPI_MAX, WORLD);
  BOTH(32, MPI_Scan, MPI_Iscan, out, in, 8, MPI_INT, MPI_SUM, WORLD);
  BOTH(36, MPI_Exscan, MPI_Iexscan, out, in, 9, MPI_INT, MPI_SUM, WORLD);
  BOTH(48, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, 3, MPI_INT, MPI_SUM, WORLD);
  BOTH(40, MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, uneven, MPI_INT, MPI_SUM, WORLD);
  /* What MPI ignores on a rank is null there, and must not be looked at. */
  BOTH(12, MPI_Gather, MPI_Igather, root ? MPI_IN_PLACE : out, root ? 99 : 3, root ? none : MPI_INT, in, 3, root ? MPI_INT : none, 2, WORLD);
  BOTH(own, MPI_Gatherv, MPI_Igatherv, root ? MPI_IN_PLACE : out, rank + 1, root ? none : MPI_INT, in, root ? uneven : NULL, root ? places : NULL, root ? MPI_INT : none, 2, WORLD);
  BOTH(root * 32, MPI_Scatter, MPI_Iscatter, out, 2, root ? MPI_INT : none, in, 2, MPI_INT, 2, WORLD);
  BOTH(root * 40, MPI_Scatterv, MPI_Iscatterv, out, root ? uneven : NULL, root ? places : NULL, root ? MPI_INT : none, in, rank + 1, MPI_INT, 2, WORLD);
  BOTH(8, MPI_Allgather, MPI_Iallgather, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
  BOTH(20, MPI_Allgather, MPI_Iallgather, MPI_IN_PLACE, 99, none, in, 5, MPI_INT, WORLD);
  BOTH(own, MPI_Allgatherv, MPI_Iallgatherv, out, rank + 1, MPI_INT, in, uneven, places, MPI_INT, WORLD);
  BOTH(own, MPI_Allgatherv, MPI_Iallgatherv, MPI_IN_PLACE, 99, none, in, uneven, places, MPI_INT, WORLD);
  BOTH(48, MPI_Alltoall, MPI_Ialltoall, out, 3, MPI_INT, in, 3, MPI_INT, WORLD);
  BOTH(16, MPI_Alltoall, MPI_Ialltoall, MPI_IN_PLACE, 99, none, in, 1, MPI_INT, WORLD);
  BOTH(40, MPI_Alltoallv, MPI_Ialltoallv, out, uneven, places, MPI_INT, in, mine, places, MPI_INT, WORLD);
  BOTH(32, MPI_Alltoallv, MPI_Ialltoallv, MPI_IN_PLACE, uneven, places, none, in, twos, places, MPI_INT, WORLD);
  BOTH(30, MPI_Alltoallw, MPI_Ialltoallw, out, twos, places, mixed, in, twos, places, same, WORLD);
}

/* Passes one int around the communicator, and frees it, so that its handle is used again. */
static void use(MPI_Comm* comm) {
  int place, size;
  if (*comm == MPI_COMM_NULL) return;
  MPI_Comm_rank(*comm, &place);
  MPI_Comm_size(*comm, &size);
  COUNTED(4 * (rank + 1), MPI_Sendrecv, out, rank + 1, MPI_INT, (place + 1) % size, 0, in, 9, MPI_INT, MPI_ANY_SOURCE, 0, *comm, MPI_STATUS_IGNORE);
  CALL(MPI_Barrier, *comm);
  CALL(MPI_Comm_free, comm);
}

static void communicators(void) {
  const int grid[2] = {2, 2}, periodic[2] = {1, 1}, keep[2] = {1, 0}, one = 1;
  const int three[3] = {3, 0, 2}, ends[4] = {1, 2, 3, 4}, edges[4] = {1, 2, 3, 0};
  MPI_Comm comm, other, halves;
  MPI_Group world, group;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 3, three, &group);

  CALL(MPI_Comm_dup, WORLD, &comm), use(&comm);
  CALL(MPI_Comm_dup_with_info, WORLD, MPI_INFO_NULL, &comm), use(&comm);
  CALL(MPI_Comm_idup, WORLD, &comm, &request), CALL(MPI_Wait, &request, MPI_STATUS_IGNORE), use(&comm);
  CALL(MPI_Comm_split, WORLD, 0, -rank, &comm);
  CALL(MPI_Comm_dup, comm, &other), use(&other), use(&comm);
  CALL(MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm), use(&comm);
  CALL(MPI_Comm_create, WORLD, group, &comm), use(&comm);
  for (int n = 0; n < 2 && rank != 1; ++n) CALL(MPI_Comm_create_group, WORLD, group, 0, &comm), use(&comm);
  CALL(MPI_Cart_create, WORLD, 2, grid, periodic, 0, &comm);
  CALL(MPI_Cart_sub, comm, keep, &other), use(&other), use(&comm);
  CALL(MPI_Graph_create, WORLD, 4, ends, edges, 0, &comm), use(&comm);
  CALL(MPI_Dist_graph_create, WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &comm), use(&comm);
  CALL(MPI_Dist_graph_create_adjacent, WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm), use(&comm);

  /* Rank 0 on one side, and ranks 1 to 3 on the other. */
  CALL(MPI_Comm_split, WORLD, rank > 0, 0, &halves);
  CALL(MPI_Intercomm_create, halves, 0, WORLD, !rank, 9, &comm);
  if (rank == 0) COUNTED(44, MPI_Send, out, 11, MPI_INT, 2, 0, comm);
  if (rank == 3) COUNTED(0, MPI_Recv, in, 11, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
  const int root = rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
  COUNTED(rank == 2 ? 8 : 0, MPI_Bcast, in, 2, MPI_INT, root, comm);
  COUNTED(rank ? 4 : 0, MPI_Reduce, out, in, 1, MPI_INT, MPI_SUM, rank ? 0 : MPI_ROOT, comm);
  COUNTED(rank ? 4 : 12, MPI_Alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
  CALL(MPI_Intercomm_merge, comm, rank == 0, &other), use(&other);
  CALL(MPI_Comm_free, &comm);
  CALL(MPI_Comm_disconnect, &halves);
}

int main(int argc, char** argv) {
  start(&argc, &argv);
  point_to_point();
  probes();
  completions();
  collectives();
  communicators();
  note("MPI_Finalize", 0, MPI_Finalize());
}
