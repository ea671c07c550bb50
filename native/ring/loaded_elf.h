// The dynamic symbols and relocations of a module, as the loader has them in memory. Nothing here
// calls dlopen or dlsym, which would run a new library's constructors out of turn.
#pragma once

#include <link.h>

#include <cstdint>
#include <string_view>

namespace mpiprof {

class LoadedElf {
 public:
  explicit LoadedElf(const dl_phdr_info& info);
  ~LoadedElf();  // Protects again what was written to.
  LoadedElf(const LoadedElf&) = delete;

  const char* path() const { return info_.dlpi_name; }
  bool contains(uintptr_t address) const { return segment_of(address); }

  // 0 unless the module itself defines it.
  uintptr_t address_of(const char* name) const;
  bool defines(const char* name) const { return address_of(name); }

  // From now on, whoever looks this definition up gets `address`.
  bool redefine(const char* name, uintptr_t address);
  bool write(uintptr_t& place, uintptr_t value);

  // Gives the name and the place of each address that the loader fills in.
  template <typename Visit>
  void for_each_reference(Visit visit) const {
    for (const auto& [first, end] : relocations_) {
      for (const ElfW(Rela)* entry = first; entry < end; ++entry) {
        const ElfW(Sym) & symbol = symbols_[ELF64_R_SYM(entry->r_info)];
        const uintptr_t place = info_.dlpi_addr + entry->r_offset;
        if (symbol.st_name && place % sizeof place == 0 && may_be_function(symbol))
          visit(names_ + symbol.st_name, *reinterpret_cast<uintptr_t*>(place));
      }
    }
  }

 private:
  struct Relocations {
    const ElfW(Rela) * first, *end;
  };
  struct Pages {
    uintptr_t start, end;
    int protection;
  };
  static constexpr size_t kMostUnprotected = 4;

  static bool may_be_function(const ElfW(Sym) & symbol) {
    return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || ELF64_ST_TYPE(symbol.st_info) == STT_NOTYPE;
  }

  ElfW(Sym) * definition(const char* name) const;
  const ElfW(Phdr) * segment_of(uintptr_t address) const;
  Pages pages_around(uintptr_t address) const;

  const dl_phdr_info& info_;
  ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint32_t *gnu_hash_ = nullptr, *old_hash_ = nullptr;
  Relocations relocations_[2] = {};
  Pages unprotected_[kMostUnprotected];
  size_t unprotected_count_ = 0;
};

// In load order, from the one with index `first`. The executable has index 0.
template <typename Visit>
void for_each_loaded_elf(size_t first, Visit visit) {
  auto step = [&](const dl_phdr_info& info) {
    if (first) return void(--first);
    LoadedElf module(info);
    visit(module);
  };
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* visitor) { return (*static_cast<decltype(step)*>(visitor))(*info), 0; },
                  &step);
}

}  // namespace mpiprof
