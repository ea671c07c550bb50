#include "cuda/cupti_copies.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "cuda/exported_functions.h"
#include "ring/layout.h"
#include "ring/modules.h"

namespace mpiprof::cuda {
namespace {

using Folder = std::string_view;

// 12.4 has dropped one that 12.0 had.
constexpr size_t kMostFunctionsDropped = 2;

template <typename... Values>
bool join(char (&path)[PATH_MAX], Folder folder, const char* format, Values... values) {
  const size_t length = std::snprintf(path, PATH_MAX, "%.*s", int(folder.size()), folder.data());
  return length && length < PATH_MAX &&
         length + std::snprintf(path + length, PATH_MAX - length, format, values...) < PATH_MAX;
}

template <typename Visit>
void for_each_listed(const char* variable, Visit visit, char separator = ':') {
  for (const char* rest = std::getenv(variable); rest && *rest;) {
    const size_t length = strchrnul(rest, separator) - rest;
    visit(Folder{rest, length});
    rest += length + (rest[length] == separator);
  }
}

// Python's own list needs its lock, which another thread may hold while it waits for this one.
template <typename Visit>
void for_each_site_packages(Visit visit) {
  void* get_version = dlsym(RTLD_DEFAULT, "Py_GetVersion");
  int minor;
  if (!get_version ||
      std::sscanf(reinterpret_cast<const char* (*)()>(get_version)(), "3.%d", &minor) != 1) {
    return;
  }
  for_each_listed("PYTHONPATH", visit);

  Module module, own{};
  find_module(reinterpret_cast<void*>(application_brings), own);
  char folder[PATH_MAX] = "";
  for (size_t index = 1; nth_module(index, module); ++index) {
    if (module.load_bias == own.load_bias) continue;  // Its packages are mpiprof's.
    const char* found = std::strstr(module.path, "-packages/");
    const Folder packages{module.path, found ? found - module.path + sizeof "-packages" - 1 : 0};
    if (packages != folder && join(folder, packages, "%s", "")) visit(folder);
  }

  const auto visit_prefix = [&](Folder prefix, const char* below) {
    if (join(folder, prefix, "%s/lib/python3.%d/site-packages", below, minor)) visit(folder);
  };
  const Folder interpreter = program_invocation_name;
  if (const size_t slash = interpreter.rfind('/'); slash != Folder::npos) {
    visit_prefix({interpreter.data(), slash}, "/..");
  } else {
    bool is_found = false;
    for_each_listed("PATH", [&](Folder programs) {
      if (is_found || !join(folder, programs, "/%s", interpreter.data())) return;
      if ((is_found = access(folder, X_OK) == 0)) visit_prefix(programs, "/..");
    });
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    for_each_listed(variable, [&](Folder prefix) { visit_prefix(prefix, ""); });
  for_each_listed("HOME", [&](Folder home) { visit_prefix(home, "/.local"); });
}

template <typename Visit>
void visit_copy(Folder folder, const char* below, int major, Visit visit) {
  char path[PATH_MAX];
  if (join(path, folder, "%s/libcupti.so.%d", below, major) && access(path, R_OK) == 0) visit(path);
}

template <typename Visit>
void for_each_copy_of_the_application(int major, Visit visit) {
  for_each_site_packages([&](Folder packages) {
    for (const char* below : {"/nvidia/cu13/lib", "/nvidia/cuda_cupti/lib", "/torch/lib"})
      visit_copy(packages, below, major, visit);
  });
}

// A copy tells its version only once it is loaded. But each release adds functions to the last.
bool is_newer(const FlatMap<Key>& functions, const FlatMap<Key>& earlier) {
  size_t dropped = 0;
  earlier.for_each([&](Key name) { dropped += !functions.find(name); });
  return functions.size() > earlier.size() && dropped <= kMostFunctionsDropped;
}

}  // namespace

bool application_brings(int major) {
  bool found = false;
  for_each_copy_of_the_application(major, [&](const char*) { found = true; });
  return found;
}

bool find_newest_copy(int major, char (&path)[PATH_MAX]) {
  FlatMap<Key> newest;
  const auto compare = [&](const char* copy) {
    FlatMap<Key> functions = exported_functions(copy);
    if (is_newer(functions, newest)) {
      std::swap(functions, newest);
      std::strcpy(path, copy);
    }
    functions.clear();
  };
  const auto compare_in = [&](Folder folder) { visit_copy(folder, "", major, compare); };
  for_each_listed("LD_LIBRARY_PATH", compare_in);
  for_each_copy_of_the_application(major, compare);
  for_each_listed(kCuptiPathVariable, compare_in, '\t');
  const bool found = newest.size();
  newest.clear();
  return found;
}

}  // namespace mpiprof::cuda
