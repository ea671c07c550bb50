#include "ring/loaded_elf.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstring>

#include "ring/layout.h"

namespace mpiprof {
namespace {

uint32_t gnu_hash_of(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = 33 * hash + letter;
  return hash;
}

uint32_t old_hash_of(std::string_view name) {
  uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash << 4) + letter;
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

}  // namespace

LoadedElf::LoadedElf(const dl_phdr_info& info) : info_(info) {
  const ElfW(Dyn)* entry = nullptr;
  for (const auto* part = info.dlpi_phdr; part < info.dlpi_phdr + info.dlpi_phnum; ++part) {
    if (part->p_type == PT_DYNAMIC)
      entry = reinterpret_cast<const ElfW(Dyn)*>(info.dlpi_addr + part->p_vaddr);
  }
  uintptr_t values[DT_NUM] = {}, gnu_hash = 0, relative_count = 0;
  for (; entry && entry->d_tag != DT_NULL; ++entry) {
    if (size_t(entry->d_tag) < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
    if (entry->d_tag == DT_GNU_HASH) gnu_hash = entry->d_un.d_ptr;
    if (entry->d_tag == DT_RELACOUNT) relative_count = entry->d_un.d_val;
  }
  // The loader has added the bias to these, unless they are read-only, as the vDSO's are.
  const auto at = [&](uintptr_t value) {
    return reinterpret_cast<void*>(value && !contains(value) ? value + info.dlpi_addr : value);
  };
  symbols_ = static_cast<ElfW(Sym)*>(at(values[DT_SYMTAB]));
  names_ = static_cast<const char*>(at(values[DT_STRTAB]));
  if (!symbols_ || !names_) return;
  gnu_hash_ = static_cast<const uint32_t*>(at(gnu_hash));
  old_hash_ = static_cast<const uint32_t*>(at(values[DT_HASH]));
  if (const auto* first = static_cast<const ElfW(Rela)*>(at(values[DT_RELA])))
    relocations_[0] = {first + relative_count, first + values[DT_RELASZ] / sizeof *first};
  if (const auto* first = static_cast<const ElfW(Rela)*>(at(values[DT_JMPREL])))
    relocations_[1] = {first, first + values[DT_PLTRELSZ] / sizeof *first};
}

LoadedElf::~LoadedElf() {
  while (unprotected_count_) {
    const Pages& pages = unprotected_[--unprotected_count_];
    mprotect(reinterpret_cast<void*>(pages.start), pages.end - pages.start, pages.protection);
  }
}

ElfW(Sym) * LoadedElf::definition(const char* name) const {
  const auto is_it = [&](uint32_t index) {
    return symbols_[index].st_shndx != SHN_UNDEF &&
           std::strcmp(names_ + symbols_[index].st_name, name) == 0;
  };
  if (gnu_hash_ && gnu_hash_[0]) {
    const uint32_t bucket_count = gnu_hash_[0], first_hashed = gnu_hash_[1];
    const uint32_t* buckets = gnu_hash_ + 4 + gnu_hash_[2] * sizeof(ElfW(Addr)) / sizeof *buckets;
    for (uint32_t index = buckets[gnu_hash_of(name) % bucket_count]; index; ++index) {
      if (is_it(index)) return symbols_ + index;
      if (buckets[bucket_count + index - first_hashed] & 1) break;
    }
  } else if (old_hash_ && old_hash_[0]) {
    const uint32_t *buckets = old_hash_ + 2, *chain = buckets + old_hash_[0];
    for (uint32_t index = buckets[old_hash_of(name) % old_hash_[0]]; index; index = chain[index]) {
      if (is_it(index)) return symbols_ + index;
    }
  }
  return nullptr;
}

uintptr_t LoadedElf::address_of(const char* name) const {
  const ElfW(Sym)* symbol = definition(name);
  return symbol ? info_.dlpi_addr + symbol->st_value : 0;
}

bool LoadedElf::redefine(const char* name, uintptr_t address) {
  ElfW(Sym)* symbol = definition(name);
  return symbol && may_be_function(*symbol) && write(symbol->st_value, address - info_.dlpi_addr);
}

const ElfW(Phdr) * LoadedElf::segment_of(uintptr_t address) const {
  for (const auto* part = info_.dlpi_phdr; part < info_.dlpi_phdr + info_.dlpi_phnum; ++part) {
    if (part->p_type == PT_LOAD && address - info_.dlpi_addr - part->p_vaddr < part->p_memsz)
      return part;
  }
  return nullptr;
}

// Those that the loader has protected alike.
LoadedElf::Pages LoadedElf::pages_around(uintptr_t address) const {
  const uintptr_t page = getauxval(AT_PAGESZ);
  const auto page_of = [&](uintptr_t offset) { return (info_.dlpi_addr + offset) & -page; };
  for (const auto* part = info_.dlpi_phdr; part < info_.dlpi_phdr + info_.dlpi_phnum; ++part) {
    const Pages pages{page_of(part->p_vaddr), page_of(part->p_vaddr + part->p_memsz), PROT_READ};
    if (part->p_type == PT_GNU_RELRO && pages.start <= address && address < pages.end) return pages;
  }
  const ElfW(Phdr)* part = segment_of(address);
  if (!part) return {};
  return {
      page_of(part->p_vaddr), page_of(part->p_vaddr + part->p_memsz + page - 1),
      PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) | (part->p_flags & PF_X ? PROT_EXEC : 0)};
}

bool LoadedElf::write(uintptr_t& place, uintptr_t value) {
  const Pages pages = pages_around(uintptr_t(&place));
  bool is_writable = pages.protection & PROT_WRITE;
  for (size_t index = 0; index < unprotected_count_; ++index)
    is_writable |= unprotected_[index].start == pages.start;
  if (!is_writable) {
    if (!pages.end || unprotected_count_ == kMostUnprotected ||
        mprotect(reinterpret_cast<void*>(pages.start), pages.end - pages.start,
                 pages.protection | PROT_WRITE)) {
      return false;
    }
    unprotected_[unprotected_count_++] = pages;
  }
  publish(place, value);
  return true;
}

}  // namespace mpiprof
