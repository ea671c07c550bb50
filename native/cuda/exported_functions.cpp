#include "cuda/exported_functions.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

namespace mpiprof::cuda {
namespace {

constexpr size_t kLargestTableBytes = 16 << 20;

template <typename T>
bool read_at(int file, size_t offset, T& value) {
  return pread(file, &value, sizeof value, offset) == sizeof value;
}

// Ends with a NUL, whatever the file has.
char* read_section(int file, const ElfW(Shdr) & section) {
  if (section.sh_size > kLargestTableBytes) return nullptr;
  auto* bytes = static_cast<char*>(std::calloc(section.sh_size + 1, 1));
  if (bytes && pread(file, bytes, section.sh_size, section.sh_offset) != ssize_t(section.sh_size))
    std::free(std::exchange(bytes, nullptr));
  return bytes;
}

bool find_tables(int file, ElfW(Shdr) & symbols, ElfW(Shdr) & names) {
  ElfW(Ehdr) header;
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, __ehdr_start.e_ident, EI_VERSION) ||
      header.e_machine != __ehdr_start.e_machine) {
    return false;
  }
  for (size_t index = 0; index < header.e_shnum; ++index) {
    if (read_at(file, header.e_shoff + index * sizeof symbols, symbols) &&
        symbols.sh_type == SHT_DYNSYM) {
      return read_at(file, header.e_shoff + symbols.sh_link * sizeof names, names);
    }
  }
  return false;
}

}  // namespace

FlatMap<Key> exported_functions(const char* path) {
  FlatMap<Key> functions;
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return functions;
  ElfW(Shdr) symbol_table, name_table;
  if (find_tables(file, symbol_table, name_table)) {
    auto* symbols = reinterpret_cast<ElfW(Sym)*>(read_section(file, symbol_table));
    char* names = read_section(file, name_table);
    const size_t count = symbols && names ? symbol_table.sh_size / sizeof *symbols : 0;
    for (const auto* symbol = symbols; symbol < symbols + count; ++symbol) {
      if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
          symbol->st_name >= name_table.sh_size) {
        continue;
      }
      const Key name = fingerprint(names + symbol->st_name);
      if (Key* place = functions.find_or_add(name)) *place = name;
    }
    std::free(symbols);
    std::free(names);
  }
  close(file);
  return functions;
}

}  // namespace mpiprof::cuda
