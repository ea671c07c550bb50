// The `mpiprof` command. It starts Python with the flags that make it ignore PYTHONHOME and
// PYTHONPATH, which are the application's. A script of pip's making cannot have flags.
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

namespace {

// The installer has written it into the script's first line. Where it does not fit there, uv writes
// a shell's name, and the interpreter is beside the script.
std::string interpreter_of(const std::string& script, const std::string& folder) {
  char line[PATH_MAX + 3] = "";
  if (FILE* file = std::fopen(script.c_str(), "re")) {
    if (!std::fgets(line, sizeof line, file)) line[0] = '\0';
    std::fclose(file);
  }
  const std::string first(line, std::strcspn(line, "\r\n"));
  return first.rfind("#!/", 0) == 0 && first != "#!/bin/sh" ? first.substr(2) : folder + "python3";
}

}  // namespace

int main(int argc, char** argv) {
  char own[PATH_MAX] = "";
  if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
    std::snprintf(own, sizeof own, "%s", *argv);
  const std::string folder(own, std::string(own).rfind('/') + 1);
  const std::string script = folder + "mpiprof-python", python = interpreter_of(script, folder);
  std::vector<const char*> words = {python.c_str(), "-EP", script.c_str(), "mpiprof"};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  execv(words[0], const_cast<char* const*>(words.data()));
  std::fprintf(stderr, "mpiprof: %s cannot be started (%s): install mpiprof again.\n", words[0],
               std::strerror(errno));
  return 2;
}
