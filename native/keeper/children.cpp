#include "keeper/children.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "ring/layout.h"
#include "ring/support.h"

namespace mpiprof::keeper {
namespace {

constexpr int kAgentPatienceMs = 2000;
constexpr int kChooserPatienceMs = 120'000;

void prepend(const char* variable, const char* value) {
  const char* before = std::getenv(variable);
  char* joined = nullptr;
  if (before && *before && asprintf(&joined, "%s:%s", value, before) < 0) return;
  setenv(variable, joined ? joined : value, 1);
}

// LD_PRELOAD cannot hold a path with a space or a colon, so such a library goes by a link.
const char* preloadable(const char* library, const char* directory) {
  char* link = nullptr;
  if (!std::strpbrk(library, " :") || asprintf(&link, "%s/libmpiprof.so", directory) < 0)
    return library;
  return symlink(library, link) == 0 ? link : library;
}

void set_number(const char* variable, long long number) {
  char text[24];
  std::snprintf(text, sizeof text, "%lld", number);
  setenv(variable, text, 1);
}

void inject(const Options& options, const char* directory, int64_t start_ns) {
  for (char** variable = options.variables; *variable; ++variable) putenv(*variable);
  setenv(kDirectoryVariable, directory, 1);
  set_number(kStartVariable, start_ns);
  if (setting(kOnlyProcessVariable)) set_number(kOnlyProcessVariable, getpid());

  const char* library = preloadable(options.library, directory);
  prepend("LD_PRELOAD", library);
  // A program built with AddressSanitizer refuses to start behind any preloaded library.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  setenv("NVTX_INJECTION64_PATH", library, 1);
  if (!setting(kNoGpuVariable)) setenv("CUDA_INJECTION64_PATH", library, 1);
}

[[noreturn]] void become_helper(char** command, const char* directory) {
  unsetenv("LD_PRELOAD");
  unsetenv("CUDA_INJECTION64_PATH");
  setenv(kDirectoryVariable, directory, 1);
  execv(command[0], command);
  _exit(127);
}

}  // namespace

Inherited Inherited::take_over() {
  Inherited inherited;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited.blocked);
  // With SIGCHLD ignored there would be no exit status to collect.
  struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &inherited.on_child);
  return inherited;
}

void become_application(const Options& options, const Inherited& inherited) {
  sigaction(SIGCHLD, &inherited.on_child, nullptr);
  sigprocmask(SIG_SETMASK, &inherited.blocked, nullptr);
  execvp(options.application[0], options.application);
  const int error = errno;
  std::fprintf(stderr, "mpiprof: cannot start %s: %s.\n", options.application[0],
               std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

pid_t start_application(const Options& options, const Inherited& inherited, const char* directory,
                        int64_t start_ns) {
  const pid_t keeper = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  // If the launcher kills the keeper alone, Hydra would wait for the orphan for ever.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) raise(SIGKILL);
  inject(options, directory, start_ns);
  become_application(options, inherited);
}

void keep_only(int input, int other) {
  dup2(input, STDIN_FILENO);
  const int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  DIR* open_files = opendir("/proc/self/fd");
  if (!open_files) return;
  while (const dirent* entry = readdir(open_files)) {
    const int file = std::atoi(entry->d_name);
    if (file > STDERR_FILENO && file != other && file != dirfd(open_files)) close(file);
  }
  closedir(open_files);
}

void bind_gpu(const Options& options, const char* directory) {
  int answer[2];
  if (!*options.gpu_chooser || pipe2(answer, O_CLOEXEC) != 0) return;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    keep_only(STDIN_FILENO, answer[1]);
    dup2(answer[1], STDOUT_FILENO);
    become_helper(options.gpu_chooser, directory);
  }
  close(answer[1]);
  // A driver that hangs the chooser must not hang the job. The rank then runs unbound.
  pollfd ready{answer[0], POLLIN, 0};
  char device[128] = "";
  if (poll(&ready, 1, kChooserPatienceMs) > 0 && read(answer[0], device, sizeof device - 1) > 0) {
    setenv("CUDA_VISIBLE_DEVICES", device, 1);
  }
  close(answer[0]);
  if (child > 0) kill(child, SIGKILL);
}

Agent start_agent(const Options& options, const char* directory, int directory_lock) {
  int lifeline[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) != 0) return {-1, -1};
  const pid_t child = fork();
  if (child != 0) {
    close(lifeline[0]);
    // Until the agent watches, a child could come and go unseen. A dead one ends the wait too.
    pollfd watching{lifeline[1], POLLIN, 0};
    char word;
    if (poll(&watching, 1, kAgentPatienceMs) > 0) recv(lifeline[1], &word, 1, 0);
    return {child, lifeline[1]};
  }
  // In a session of its own, and with signals still blocked, the agent outlives the SIGKILL that
  // launchers send to the rank's process group, and can send what the rank left.
  setsid();
  keep_only(lifeline[0], directory_lock);
  fcntl(directory_lock, F_SETFD, 0);
  become_helper(options.agent, directory);
}

}  // namespace mpiprof::keeper
