#include "keeper/witness.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/children.h"

namespace mpiprof::keeper {
namespace {

constexpr char kNoSignal = 0;
constexpr int64_t kPatienceNs = kSecond;  // Someone may have stopped the witness.

[[noreturn]] void answer_questions() {
  for (char signal; recv(STDIN_FILENO, &signal, 1, 0) == 1;) {
    const char received = signal != kNoSignal && take_pending(signal, kStragglerNs);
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
    // Slurm's linuxproc kills a tree from its leaves, the elder branch first. As a grandchild the
    // witness goes even before a program that a wrapper script started.
    if (fork() <= 0) answer_questions();
    close(STDIN_FILENO);
    wait(nullptr);
    _exit(0);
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

bool Witness::was_killed() {
  if (pid_ <= 0) return false;
  if (send(socket_, &kNoSignal, 1, MSG_NOSIGNAL) != 1) return true;
  pollfd answered{socket_, POLLIN, 0};
  char answer;
  return poll(&answered, 1, kPatienceNs / kMillisecond) > 0 && recv(socket_, &answer, 1, 0) != 1;
}

void Witness::dismiss() {
  if (pid_ <= 0) return;
  shutdown(socket_, SHUT_RDWR);
  while (waitpid(pid_, nullptr, WNOHANG) == 0 && take_pending(SIGCHLD, kPatienceNs)) continue;
}

}  // namespace mpiprof::keeper
