/* Neighbourhood, persistent and partitioned operations, one-sided calls and MPI-IO. */
#include "noted_calls.h"

#define NONE MPI_INFO_NULL
#define WAIT CALL(MPI_Wait, &request, MPI_STATUS_IGNORE)

#if MPI_VERSION >= 4
#define PERSISTENT(bytes, name, ...)                 \
  COUNTED(0, name, __VA_ARGS__, NONE, &request);     \
  note("MPI_Start", bytes, MPI_Start(&request));     \
  WAIT, CALL(MPI_Request_free, &request)
#else
#define PERSISTENT(...)
#endif
#define ALL_THREE(bytes, name, ...)                            \
  BOTH(bytes, MPI_Neighbor_##name, MPI_Ineighbor_##name, __VA_ARGS__); \
  PERSISTENT(bytes, MPI_Neighbor_##name##_init, __VA_ARGS__)

static void neighbours(void) {
  const int one = 1;
  const Count three = 3;
  const Offset zero = 0;
  const MPI_Aint no_bytes = 0;
  const MPI_Datatype type = MPI_INT;
  MPI_Comm ring;
  CALL(MPI_Dist_graph_create_adjacent, WORLD, 1, &previous, &one, 1, &next, &one, NONE, 0, &ring);
  ALL_THREE(8, allgather, out, 2, MPI_INT, in, 2, MPI_INT, ring);
  ALL_THREE(12, allgatherv, out, 3, MPI_INT, in, &three, &zero, MPI_INT, ring);
  ALL_THREE(16, alltoall, out, 4, MPI_INT, in, 4, MPI_INT, ring);
  ALL_THREE(12, alltoallv, out, &three, &zero, MPI_INT, in, &three, &zero, MPI_INT, ring);
  ALL_THREE(12, alltoallw, out, &three, &no_bytes, &type, in, &three, &no_bytes, &type, ring);
  CALL(MPI_Comm_free, &ring);
}

static void new_in_mpi_4(void) {
#if MPI_VERSION >= 4
  const Count twos[4] = {2, 2, 2, 2};
  const Offset places[4] = {0, 8, 16, 24};
  const MPI_Datatype ints[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
  const int root = rank == 2;
  MPI_Request other;
  MPI_Comm comm;
  CALL(MPI_Barrier_init, WORLD, NONE, &request), CALL(MPI_Request_free, &request);
  PERSISTENT(root * 20, MPI_Bcast_init, in, 5, MPI_INT, 2, WORLD);
  PERSISTENT(24, MPI_Reduce_init, out, in, 6, MPI_INT, MPI_SUM, 2, WORLD);
  PERSISTENT(28, MPI_Allreduce_init, out, in, 7, MPI_INT, MPI_SUM, WORLD);
  PERSISTENT(32, MPI_Scan_init, out, in, 8, MPI_INT, MPI_SUM, WORLD);
  PERSISTENT(36, MPI_Exscan_init, out, in, 9, MPI_INT, MPI_SUM, WORLD);
  PERSISTENT(48, MPI_Reduce_scatter_block_init, out, in, 3, MPI_INT, MPI_SUM, WORLD);
  PERSISTENT(32, MPI_Reduce_scatter_init, out, in, twos, MPI_INT, MPI_SUM, WORLD);
  PERSISTENT(8, MPI_Gather_init, out, 2, MPI_INT, in, 2, MPI_INT, 2, WORLD);
  PERSISTENT(8, MPI_Gatherv_init, out, 2, MPI_INT, in, twos, places, MPI_INT, 2, WORLD);
  PERSISTENT(root * 32, MPI_Scatter_init, out, 2, MPI_INT, in, 2, MPI_INT, 2, WORLD);
  PERSISTENT(root * 32, MPI_Scatterv_init, out, twos, places, MPI_INT, in, 2, MPI_INT, 2, WORLD);
  PERSISTENT(8, MPI_Allgather_init, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
  PERSISTENT(8, MPI_Allgatherv_init, out, 2, MPI_INT, in, twos, places, MPI_INT, WORLD);
  PERSISTENT(32, MPI_Alltoall_init, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
  PERSISTENT(32, MPI_Alltoallv_init, out, twos, places, MPI_INT, in, twos, places, MPI_INT, WORLD);
  PERSISTENT(32, MPI_Alltoallw_init, out, twos, places, ints, in, twos, places, ints, WORLD);

  COUNTED(12, MPI_Isendrecv, out, 3, MPI_INT, next, 1, in, 3, MPI_INT, previous, 1, WORLD, &request), WAIT;
  COUNTED(16, MPI_Isendrecv_replace, in, 4, MPI_INT, next, 1, previous, 1, WORLD, &request), WAIT;
  CALL(MPI_Comm_idup_with_info, WORLD, NONE, &comm, &request), WAIT, CALL(MPI_Comm_free, &comm);

  int last = 3, arrived = 0;
  CALL(MPI_Psend_init, out, 4, 5, MPI_INT, next, 2, WORLD, NONE, &request);
  CALL(MPI_Precv_init, in, 4, 5, MPI_INT, previous, 2, WORLD, NONE, &other);
  CALL(MPI_Start, &other), note("MPI_Start", 80, MPI_Start(&request));
  CALL(MPI_Pready, 0, request), CALL(MPI_Pready_range, 1, 2, request), CALL(MPI_Pready_list, 1, &last, request);
  while (!arrived) CALL(MPI_Parrived, other, 0, &arrived);
  WAIT, CALL(MPI_Wait, &other, MPI_STATUS_IGNORE);
  CALL(MPI_Request_free, &request), CALL(MPI_Request_free, &other);
#endif
}

static void one_sided(void) {
  static int exposed[64];
  int done = 0, *base;
  MPI_Win window;
  MPI_Group world, origins, targets;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 1, &previous, &origins), MPI_Group_incl(world, 1, &next, &targets);

  COUNTED(0, MPI_Win_allocate_shared, 64, 4, NONE, WORLD, &base, &window), CALL(MPI_Win_free, &window);
  COUNTED(0, MPI_Win_create, exposed, sizeof exposed, 4, NONE, WORLD, &window), CALL(MPI_Win_free, &window);
  CALL(MPI_Win_create_dynamic, NONE, WORLD, &window), CALL(MPI_Win_free, &window);
  COUNTED(0, MPI_Win_allocate, 256, 4, NONE, WORLD, &base, &window);

  CALL(MPI_Win_fence, 0, window);
  COUNTED(8, MPI_Put, out, 2, MPI_INT, next, 0, 2, MPI_INT, window);
  COUNTED(0, MPI_Get, in, 3, MPI_INT, next, 8, 3, MPI_INT, window);
  COUNTED(0, MPI_Accumulate, out, 4, MPI_INT, MPI_PROC_NULL, 16, 4, MPI_INT, MPI_SUM, window);
  COUNTED(16, MPI_Accumulate, out, 4, MPI_INT, next, 16, 4, MPI_INT, MPI_SUM, window);
  CALL(MPI_Win_fence, MPI_MODE_NOSUCCEED, window);

  for (int round = 0; round < 2; ++round) {
    CALL(MPI_Win_post, origins, 0, window), CALL(MPI_Win_start, targets, 0, window);
    CALL(MPI_Win_complete, window);
    if (round) CALL(MPI_Win_wait, window);
    while (!done) CALL(MPI_Win_test, window, &done);
  }

  CALL(MPI_Win_lock, MPI_LOCK_SHARED, next, 0, window);
  COUNTED(8, MPI_Get_accumulate, out, 2, MPI_INT, in, 2, MPI_INT, next, 0, 2, MPI_INT, MPI_SUM, window);
  COUNTED(0, MPI_Get_accumulate, NULL, 9, MPI_DATATYPE_NULL, in + 8, 2, MPI_INT, next, 0, 2, MPI_INT, MPI_NO_OP, window);
  note("MPI_Fetch_and_op", 4, MPI_Fetch_and_op(out, in + 16, MPI_INT, next, 4, MPI_SUM, window));
  note("MPI_Compare_and_swap", 8, MPI_Compare_and_swap(out, out + 1, in + 17, MPI_INT, next, 5, window));
  CALL(MPI_Win_flush_local, next, window), CALL(MPI_Win_flush, next, window);
  CALL(MPI_Win_unlock, next, window);

  CALL(MPI_Win_lock_all, 0, window);
  COUNTED(4, MPI_Rput, out, 1, MPI_INT, next, 30, 1, MPI_INT, window, &request), WAIT;
  COUNTED(0, MPI_Rget, in, 1, MPI_INT, next, 31, 1, MPI_INT, window, &request), WAIT;
  COUNTED(4, MPI_Raccumulate, out, 1, MPI_INT, next, 32, 1, MPI_INT, MPI_SUM, window, &request), WAIT;
  COUNTED(4, MPI_Rget_accumulate, out, 1, MPI_INT, in, 1, MPI_INT, next, 33, 1, MPI_INT, MPI_SUM, window, &request), WAIT;
  CALL(MPI_Win_flush_local_all, window), CALL(MPI_Win_flush_all, window), CALL(MPI_Win_sync, window);
  CALL(MPI_Win_unlock_all, window);
  CALL(MPI_Win_free, &window);
}

#define IO(bytes, verb, buffer)                                                                       \
  COUNTED(bytes, MPI_File_##verb, file, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);                       \
  COUNTED(bytes, MPI_File_##verb##_all, file, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);                 \
  COUNTED(bytes, MPI_File_##verb##_shared, file, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);              \
  COUNTED(bytes, MPI_File_##verb##_ordered, file, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);             \
  COUNTED(bytes, MPI_File_##verb##_at, file, 4092, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);            \
  COUNTED(bytes, MPI_File_##verb##_at_all, file, 8 * rank, buffer, 2, MPI_INT, MPI_STATUS_IGNORE);    \
  COUNTED(bytes, MPI_File_i##verb, file, buffer, 2, MPI_INT, &request), WAIT;                         \
  COUNTED(bytes, MPI_File_i##verb##_all, file, buffer, 2, MPI_INT, &request), WAIT;                   \
  COUNTED(bytes, MPI_File_i##verb##_shared, file, buffer, 2, MPI_INT, &request), WAIT;                \
  COUNTED(bytes, MPI_File_i##verb##_at, file, 8 * rank, buffer, 2, MPI_INT, &request), WAIT;          \
  COUNTED(bytes, MPI_File_i##verb##_at_all, file, 8 * rank, buffer, 2, MPI_INT, &request), WAIT;      \
  COUNTED(bytes, MPI_File_##verb##_all_begin, file, buffer, 2, MPI_INT);                              \
  CALL(MPI_File_##verb##_all_end, file, buffer, MPI_STATUS_IGNORE);                                   \
  COUNTED(bytes, MPI_File_##verb##_at_all_begin, file, 8 * rank, buffer, 2, MPI_INT);                 \
  CALL(MPI_File_##verb##_at_all_end, file, buffer, MPI_STATUS_IGNORE);                                \
  COUNTED(bytes, MPI_File_##verb##_ordered_begin, file, buffer, 2, MPI_INT);                          \
  CALL(MPI_File_##verb##_ordered_end, file, buffer, MPI_STATUS_IGNORE)

static void files(void) {
  MPI_File file;
  CALL(MPI_File_open, WORLD, "data.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, NONE, &file);
  CALL(MPI_File_preallocate, file, 64);
  CALL(MPI_File_set_view, file, 0, MPI_BYTE, MPI_BYTE, "native", NONE);
  IO(8, write, out);
  CALL(MPI_File_sync, file), CALL(MPI_Barrier, WORLD);
  CALL(MPI_File_set_size, file, 4096), CALL(MPI_Barrier, WORLD);
  IO(0, read, in);
  CALL(MPI_File_close, &file);
}

int main(int argc, char** argv) {
  start(&argc, &argv);
  neighbours();
  new_in_mpi_4();
  one_sided();
  files();
  note("MPI_Finalize", 0, MPI_Finalize());
}
