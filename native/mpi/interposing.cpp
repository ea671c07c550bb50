#include "mpi/interposing.h"

#include <climits>
#include <cstdio>
#include <cstring>

#include "ring/loaded_elf.h"
#include "ring/modules.h"
#include "ring/segment.h"

namespace mpiprof::mpi {
namespace {

constexpr size_t kFirstLibrary = 1;

char path_of_library[PATH_MAX];

bool starts_with(const char* text, std::string_view start) {
  return std::strncmp(text, start.data(), start.size()) == 0;
}

uintptr_t entry_of(const Wrapper& wrapper) { return uintptr_t(wrapper.entry); }

// Another tool's wrapper passes its calls on as PMPI_, and they are counted there.
Wrapper* wrapper_for(const char* name) {
  name += starts_with(name, "PMPI_");
  if (!starts_with(name, "MPI_") && !starts_with(name, "mpi_")) return nullptr;
  Wrapper* const end = wrappers + kWrapperCount;
  Wrapper* found = std::lower_bound(wrappers, end, name, [](const Wrapper& one, const char* other) {
    return std::strcmp(one.name, other) < 0;
  });
  return found != end && std::strcmp(found->name, name) == 0 ? found : nullptr;
}

// The stubs that serial solvers bring have no PMPI_ names.
bool is_mpi(const LoadedElf& module) { return module.defines("PMPI_Init"); }

// src/mpiprof/mpi_family.py goes by the same names.
bool is_known_mpi(const LoadedElf& module) {
  return is_mpi(module) &&
         (module.defines("ompi_mpi_comm_world") || module.defines("MPIR_Dup_fn") ||
          module.defines("PMPI_Abi_get_version"));
}

bool is_fortran_binding(const LoadedElf& module) {
  if (!module.defines("pmpi_init_") && !module.defines("pmpi_init_f08_")) return false;
  bool calls_mpi = is_known_mpi(module);
  module.for_each_reference([&](const char* name, uintptr_t) {
    calls_mpi |=
        starts_with(name, "PMPI_") || starts_with(name, "MPI_") || starts_with(name, "ompi_");
  });
  return calls_mpi;
}

// Open MPI loads parts of itself as plug-ins.
bool is_part_of_mpi(const LoadedElf& module) {
  return is_known_mpi(module) || std::strstr(module.path(), "/mca_") ||
         std::strstr(module.path(), "/libmca_");
}

// Gives whether any definition was changed.
bool redirect_definitions(LoadedElf& module, bool is_fortran) {
  bool has_changed = false;
  for (Wrapper* wrapper = wrappers; wrapper < wrappers + kWrapperCount; ++wrapper) {
    if (wrapper->binding.is_fortran != is_fortran || wrapper->real) continue;
    if (!(wrapper->real = module.address_of(wrapper->name))) continue;
    if (!module.redefine(wrapper->name, entry_of(*wrapper))) {
      wrapper->real = 0;
      report_unrecorded(MpiState::kUnreachable, module.path());
      continue;
    }
    has_changed = true;
    char alias[64] = "P";
    std::strcat(alias, wrapper->name);
    if (module.address_of(alias) == wrapper->real) module.redefine(alias, entry_of(*wrapper));
  }
  return has_changed;
}

bool redirect_if_mpi(LoadedElf& module) {
  bool has_changed = false;
  const Wrapper& init = *wrapper_for("MPI_Init");
  if (is_known_mpi(module) && !init.real) {
    std::snprintf(path_of_library, sizeof path_of_library, "%s", module.path());
    has_changed = redirect_definitions(module, false);
  } else if (is_mpi(module) && module.address_of(init.name) != entry_of(init)) {
    report_unrecorded(is_known_mpi(module) ? MpiState::kUnreachable : MpiState::kUnrecognised,
                      module.path());
  }
  return (is_fortran_binding(module) && redirect_definitions(module, true)) || has_changed;
}

bool has_one_definition(const char* name) {
  int count = 0;
  for_each_loaded_elf(0, [&](const LoadedElf& module) { count += module.defines(name); });
  return count == 1;
}

// The loader has filled some in already, and will look the others up when they are first called.
void redirect_references(LoadedElf& module) {
  module.for_each_reference([&](const char* name, uintptr_t& place) {
    const Wrapper* wrapper = wrapper_for(name);
    if (wrapper && wrapper->real && place == wrapper->real &&
        !module.write(place, entry_of(*wrapper)))
      report_unrecorded(MpiState::kUnreachable, module.path());
  });
}

// What MPI calls on its own behalf, as for MPI-IO, is not the program's.
void bypass_wrappers(LoadedElf& module) {
  module.for_each_reference([&](const char* name, uintptr_t& place) {
    const Wrapper* wrapper = wrapper_for(name);
    if (!wrapper || !wrapper->real) return;
    if (place == entry_of(*wrapper) || (module.contains(place) && has_one_definition(name)))
      module.write(place, wrapper->real);
  });
}

void forget_unloaded_libraries() {
  for (Wrapper* wrapper = wrappers; wrapper < wrappers + kWrapperCount; ++wrapper) {
    wrapper->is_loaded = false;
  }
  for_each_loaded_elf(kFirstLibrary, [](const LoadedElf& module) {
    if (!is_mpi(module) && !is_fortran_binding(module)) return;
    for (Wrapper* wrapper = wrappers; wrapper < wrappers + kWrapperCount; ++wrapper)
      wrapper->is_loaded |= module.address_of(wrapper->name) == entry_of(*wrapper);
  });
  for (Wrapper* wrapper = wrappers; wrapper < wrappers + kWrapperCount; ++wrapper) {
    if (!wrapper->is_loaded) wrapper->real = 0;
  }
}

// Runs under the loader's lock.
int look_at_new_modules(dl_phdr_info* loader, size_t, void*) {
  static unsigned long long loads_seen;
  static size_t modules_seen;
  if (std::exchange(loads_seen, loader->dlpi_adds) == loader->dlpi_adds) return 1;
  if (loader->dlpi_subs != observe(modules_unloaded)) {
    publish<uint64_t>(modules_unloaded, loader->dlpi_subs);
    forget_unloaded_libraries();
    modules_seen = 0;
  }
  const size_t first_new = modules_seen;
  bool has_changed = false;
  for_each_loaded_elf(first_new, [&](LoadedElf& module) {
    if (modules_seen++ >= kFirstLibrary) has_changed |= redirect_if_mpi(module);
  });
  for_each_loaded_elf(has_changed ? 0 : first_new, [&](LoadedElf& module) {
    if (is_part_of_mpi(module)) {
      bypass_wrappers(module);
    } else if (has_changed) {
      redirect_references(module);
    }
  });
  return 1;
}

}  // namespace

void interpose_on_new_libraries() { dl_iterate_phdr(look_at_new_modules, nullptr); }

void report_unrecorded(MpiState state, const char* library) {
  Segment* segment = Segment::get();
  if (!segment || segment->process().mpi_state >= state) return;
  segment->process().mpi_state = state;
  segment->process().mpi_library = segment->intern(library);
}

const char* library_path() { return path_of_library; }

}  // namespace mpiprof::mpi
