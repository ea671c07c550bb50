#include "keeper/children.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "ring/layout.h"

namespace mpiprof::keeper {
namespace {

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

void inject(const Options& options, const char* directory) {
  const char* library = preloadable(options.library, directory);
  prepend("LD_PRELOAD", library);
  // A program built with AddressSanitizer refuses to start behind any preloaded library.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  setenv("CUDA_INJECTION64_PATH", library, 1);
  setenv("NVTX_INJECTION64_PATH", library, 1);
  setenv(kDirectoryVariable, directory, 1);
  for (char** variable = options.variables; *variable; ++variable) putenv(*variable);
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

pid_t start_application(const Options& options, const Inherited& inherited, const char* directory) {
  const pid_t keeper = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  // If the launcher kills the keeper alone, Hydra would wait for the orphan for ever.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) raise(SIGKILL);
  inject(options, directory);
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

Agent start_agent(const Options& options, const char* directory, int directory_lock) {
  int lifeline[2];
  if (pipe2(lifeline, O_CLOEXEC) != 0) return {-1, -1};
  const pid_t child = fork();
  if (child != 0) {
    close(lifeline[0]);
    return {child, lifeline[1]};
  }
  // In a session of its own, and with signals still blocked, the agent outlives the SIGKILL that
  // launchers send to the rank's process group, and can send what the rank left.
  setsid();
  keep_only(lifeline[0], directory_lock);
  fcntl(directory_lock, F_SETFD, 0);
  unsetenv("LD_PRELOAD");
  setenv(kDirectoryVariable, directory, 1);
  execv(options.agent[0], options.agent);
  _exit(127);
}

}  // namespace mpiprof::keeper
