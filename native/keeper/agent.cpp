#include "keeper/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "keeper/children.h"
#include "keeper/witness.h"
#include "ring/clock.h"
#include "ring/layout.h"

namespace mpiprof::keeper {
namespace {

constexpr int kPatienceAtStartMs = 2000;
constexpr int kMostStartsWhileRunning = 3;

}  // namespace

Agent::Agent(const Options& options, const char* directory, int directory_lock)
    : options_(options), directory_(directory), directory_lock_(directory_lock) {
  start();
  // Until the agent watches, a child could come and go unseen. A dead one ends the wait too.
  pollfd watching{lifeline_, POLLIN, 0};
  char word;
  if (pid_ <= 0 ||
      (poll(&watching, 1, kPatienceAtStartMs) > 0 && recv(lifeline_, &word, 1, 0) != 1))
    report_failure();
}

// Whoever collects this rank's memory later finds the file, and puts the cause in the report.
void Agent::report_failure() const {
  char text[4096] = "";
  const int output = openat(directory_lock_, kAgentOutputFile, O_RDONLY | O_CLOEXEC);
  const off_t start = std::max<off_t>(lseek(output, 0, SEEK_END) - off_t(sizeof text), 0);
  std::string_view cause(text, std::max<ssize_t>(pread(output, text, sizeof text, start), 0));
  close(output);
  cause = cause.substr(0, cause.find_last_not_of(".\n") + 1);
  cause.remove_prefix(cause.rfind('\n') + 1);
  if (cause.empty()) cause = "it ended at once";
  const int file = openat(directory_lock_, kAgentErrorFile, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  [[maybe_unused]] auto written = write(file, cause.data(), cause.size());
  close(file);
  say("mpiprof: A rank's agent could not start (" + std::string(cause) +
      "). The job goes on, and its totals stay in shared memory, where `mpiprof run` or `mpiprof "
      "merge` collects them.\n");
}

void Agent::start() {
  ++starts_;
  close(std::exchange(lifeline_, -1));
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  pid_ = fork();
  if (pid_ == 0) {
    // In a session of its own, and with signals still blocked, the agent outlives the SIGKILL
    // that launchers send to the rank's process group, and can send what the rank left.
    setsid();
    keep_only(ends[0], directory_lock_);
    fcntl(directory_lock_, F_SETFD, 0);
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    dup2(openat(directory_lock_, kAgentOutputFile, flags, 0600), STDERR_FILENO);
    become_helper(options_.agent, directory_);
  }
  close(ends[0]);
  lifeline_ = ends[1];
}

bool Agent::has_ended() {
  int wait_status;
  if (pid_ > 0 && waitpid(pid_, &wait_status, WNOHANG) == pid_) {
    pid_ = -1;
    exit_status_ = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
  }
  return pid_ <= 0;
}

void Agent::replace_if_dead() {
  if (has_ended() && starts_ < kMostStartsWhileRunning) start();
}

int Agent::dismiss(int64_t patience_ns) {
  const int64_t deadline_ns = now_ns() + patience_ns;
  // However often they died while the application ran, one more may collect its totals.
  for (bool may_start = true;; may_start = false) {
    close(std::exchange(lifeline_, -1));
    for (int64_t left_ns; !has_ended(); take_pending(SIGCHLD, left_ns)) {
      if ((left_ns = deadline_ns - now_ns()) <= 0) return -1;
    }
    const bool finished = exit_status_ == 0 || exit_status_ == kAgentAsksForEpilogue;
    if (finished || !may_start) return exit_status_;
    start();
  }
}

}  // namespace mpiprof::keeper
