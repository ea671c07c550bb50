// Small MPI programs, each named by the first argument.
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

int rank, one = 1, sum;

// Four threads at once each send themselves 2,000 messages, on a communicator of their own.
void threads() {
  std::vector<std::thread> running;
  for (int thread = 0; thread < 4; ++thread) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    running.emplace_back([comm] {
      char out[64] = {}, in[64];
      MPI_Request requests[2];
      MPI_Status statuses[2];
      for (int message = 0; message < 2000; ++message) {
        MPI_Irecv(in, 64, MPI_CHAR, MPI_ANY_SOURCE, 0, comm, &requests[0]);
        MPI_Isend(out, message % 64, MPI_CHAR, rank, 0, comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
      }
    });
  }
  for (auto& thread : running) thread.join();
}

void short_lived_threads() {
  for (int thread = 0; thread < 300; ++thread)
    std::thread([] { MPI_Barrier(MPI_COMM_SELF); }).join();
}

void polls(bool die) {
  int found;
  MPI_Request request;
  MPI_Irecv(&sum, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
  for (int poll = 0; poll < 50'000; ++poll) {
    MPI_Test(&request, &found, MPI_STATUS_IGNORE);
    MPI_Iprobe(rank, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  if (die) raise(SIGKILL);
  MPI_Send(&one, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Two bursts, with a pause in which the agent empties the ring.
void bursts() {
  for (int call = 0; call < 200'000; ++call) {
    if (call == 100'000) sleep(1);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
}

void handled_errors() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int bad_type = MPI_Send(&one, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD);
  const int bad_rank = MPI_Send(&one, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  std::printf("%d %d\n", bad_type != MPI_SUCCESS, bad_rank != MPI_SUCCESS);
}

void throw_error(MPI_Comm*, int*, ...) { throw std::runtime_error("caught"); }
void abort_job(MPI_Comm*, int*, ...) { MPI_Abort(MPI_COMM_WORLD, 21); }

void set_handler(MPI_Comm_errhandler_function* function) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(function, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
}

void throwing_handler() {
  set_handler(throw_error);
  for (int destination : {99, MPI_PROC_NULL, MPI_PROC_NULL}) {
    try {
      MPI_Send(&one, 1, MPI_INT, destination, 0, MPI_COMM_WORLD);
    } catch (const std::runtime_error& error) {
      std::puts(error.what());
    }
  }
  std::vector<int> values(100);
  MPI_Allreduce(MPI_IN_PLACE, values.data(), 100, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

void aborting_handler() {
  set_handler(abort_job);
  MPI_Send(&one, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
}

// Rank 1 waits for a message that rank 0 does not live to send.
void open_wait() {
  MPI_Request request;
  MPI_Comm backwards;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &backwards);
  if (rank == 1) MPI_Irecv(&sum, 1, MPI_INT, 1, 42, backwards, &request);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
  usleep(500'000);
  std::abort();
}

// Says that it is ready, and goes on when the file "go" appears.
void gated() {
  for (int call = 0; call < 5; ++call) MPI_Barrier(MPI_COMM_WORLD);
  std::printf("ready %d\n", getppid());
  std::fflush(stdout);
  while (access("go", F_OK) != 0) usleep(10'000);
  for (int call = 0; call < 7; ++call) MPI_Barrier(MPI_COMM_WORLD);
}

// A copy of this program sends the answer.
void spawn(char* program) {
  MPI_Comm other;
  MPI_Comm_get_parent(&other);
  int answer = other == MPI_COMM_NULL ? 0 : 42;
  if (answer) {
    MPI_Send(&answer, 1, MPI_INT, 0, 0, other);
  } else {
    char name[] = "spawn", *arguments[] = {name, nullptr};
    MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(&answer, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    std::printf("%d\n", answer);
  }
  MPI_Comm_disconnect(&other);
}

int session() {
#if MPI_VERSION >= 4
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  int answer = 42;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Allreduce(MPI_IN_PLACE, &answer, 1, MPI_INT, MPI_MAX, comm);
  std::printf("%d\n", answer);
  MPI_Comm_free(&comm), MPI_Group_free(&group);
  MPI_Session_finalize(&session);
#endif
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argv[1];
  if (name == "session") return session();
  int provided;
  const bool threaded = name.find("threads") != name.npos;
  MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (name == "threads") threads();
  if (name == "short_lived_threads") short_lived_threads();
  if (name == "polls" || name == "polls_and_dies") polls(name != "polls");
  if (name == "bursts") bursts();
  if (name == "handled_errors") handled_errors();
  if (name == "throwing_handler") throwing_handler();
  if (name == "aborting_handler") aborting_handler();
  if (name == "open_wait") open_wait();
  if (name == "spawn") spawn(argv[0]);
  if (name == "gated") gated();
  MPI_Finalize();
}
