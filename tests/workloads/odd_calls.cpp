// Calls that do not return, are made inside others, or never end. On 2 ranks: odd_calls MODE
#include <mpi.h>
#include <unistd.h>

#include <csetjmp>
#include <cstdio>
#include <string>

static int rank, value;
static std::jmp_buf before_the_call;

// Deep enough to lie beyond the frames of a call that was left, and it leaves those as they were.
__attribute__((noinline)) static void later() {
  volatile char unused[64 << 10];
  unused[0] = 0;
  for (int call = 0; call < 100; ++call) MPI_Barrier(MPI_COMM_WORLD);
}

static void receive() { MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
static void send() { MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD); }
static void fail() { MPI_Send(&value, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); }

static void on_error(MPI_Comm_errhandler_function* function) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(function, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
}

static void on_delete(MPI_Comm communicator, MPI_Comm_delete_attr_function* function) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, function, &key, nullptr);
  MPI_Comm_set_attr(communicator, key, nullptr);
}

static void throws(MPI_Comm*, int*, ...) { throw 1; }
static void jumps(MPI_Comm*, int*, ...) { std::longjmp(before_the_call, 1); }
static void meets(MPI_Comm*, int*, ...) { MPI_Barrier(MPI_COMM_WORLD); }

static int sends(MPI_Comm, int, void*, void*) { return rank == 0 ? send() : void(), MPI_SUCCESS; }

// The compiler makes this call a jump, so it seems to come from MPI itself.
__attribute__((optimize("O2"))) static int meets_there(MPI_Comm freed, int, void*, void*) {
  return MPI_Barrier(freed);
}

static int meets_late(MPI_Comm, int, void*, void*) {
  if (rank == 0) usleep(500'000);
  return MPI_Barrier(MPI_COMM_WORLD);
}

static int catches(MPI_Comm, int, void*, void*) {
  try {
    fail();
  } catch (int) {
  }
  return MPI_Barrier(MPI_COMM_WORLD);
}

static void free_a_copy(MPI_Comm_delete_attr_function* function) {
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  on_delete(copy, function);
  MPI_Comm_free(&copy);
}

static void spin(const std::string& mode) {
  MPI_Request finished = MPI_REQUEST_NULL, idle, never;
  MPI_Recv_init(&value, 1, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, &idle);
  MPI_Send(&value, 1, MPI_INT, 1 - rank, 6, MPI_COMM_WORLD);
  MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &never);
  for (int arrived = 0, ignored; !arrived; usleep(100)) {
    if (mode == "spin_on_probe") {
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &ignored, MPI_STATUS_IGNORE);
      MPI_Iprobe(1 - rank, 7, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
      continue;
    }
    MPI_Test(&finished, &ignored, MPI_STATUS_IGNORE);
    MPI_Test(&idle, &ignored, MPI_STATUS_IGNORE);
    MPI_Testsome(1, &finished, &ignored, &value, MPI_STATUSES_IGNORE);
    MPI_Testany(1, &finished, &value, &ignored, MPI_STATUS_IGNORE);
    MPI_Test(&never, &arrived, MPI_STATUS_IGNORE);
  }
}

int main(int, char** argv) {
  const std::string mode = argv[1];
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (mode == "no_finalize") return MPI_Barrier(MPI_COMM_WORLD);
  if (mode == "throwing_operator") {
    MPI_Op sum;
    MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { throw 1; }, 1, &sum);
    try {
      MPI_Allreduce(&rank, &value, 1, MPI_INT, sum, MPI_COMM_WORLD);
    } catch (int) {
    }
    later();
  }
  if (mode == "exception") {
    on_error(throws);
    try {
      fail();
    } catch (int) {
      usleep(500'000);
    }
    later();
  }
  if (mode == "longjmp") {
    on_error(jumps);
    if (!setjmp(before_the_call)) fail();
    usleep(500'000);
    later();
  }
  if (mode == "handler") on_error(meets), fail();
  if (mode == "freed") free_a_copy(meets_there);
  if (mode == "caught") on_error(throws), free_a_copy(catches);
  if (mode == "finalize") on_delete(MPI_COMM_SELF, meets_late);
  if (mode == "sends") {
    free_a_copy(sends);
    if (rank == 1) receive();
    for (int step = 0; step < 10; ++step) rank == 1 ? receive() : (usleep(100'000), send());
  }
  if (mode.rfind("spin", 0) == 0) spin(mode);
  if (mode == "null_tests") {
    MPI_Request finished = MPI_REQUEST_NULL;
    for (int call = 0; call < 200'000; ++call) MPI_Test(&finished, &value, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
  std::puts("done");
}
