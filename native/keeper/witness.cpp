#include "keeper/witness.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/children.h"

namespace mpiprof::keeper {
namespace {

[[noreturn]] void answer_questions() {
  for (char signal; recv(STDIN_FILENO, &signal, 1, 0) == 1;) {
    const char received = take_pending(signal, kStragglerNs);
    send(STDIN_FILENO, &received, 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

bool take_pending(int signal, int64_t patience_ns) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  const timespec patience = to_timespec(patience_ns);
  return sigtimedwait(&only, nullptr, &patience) == signal;
}

Witness::Witness() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  pid_ = fork();
  if (pid_ == 0) {
    keep_only(ends[1], -1);
    answer_questions();
  }
  close(ends[1]);
  socket_ = ends[0];
}

bool Witness::also_received(int signal) {
  const char question = signal;
  char received = false;
  if (send(socket_, &question, 1, MSG_NOSIGNAL) == 1) recv(socket_, &received, 1, 0);
  // Two in quick succession merge into one in the witness, and must do so here too. Real-time
  // signals are queued and never merge.
  if (received && signal < SIGRTMIN) take_pending(signal, 0);
  return received;
}

void Witness::dismiss() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace mpiprof::keeper
