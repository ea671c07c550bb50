// NVTX ranges: those pushed and popped on one thread, and those started and ended on any.
#pragma once

#include <cstdint>
#include <string_view>

namespace mpiprof::nvtx {

// Each gives the depth of the range on its domain's stack, from 0, or a negative number.
int push(std::string_view domain, std::string_view name);
int pop(std::string_view domain);

// Gives an id for end(), or 0.
uint64_t start(std::string_view domain, std::string_view name);
void end(uint64_t id);

struct OpenRange {
  uint32_t name;
  uint32_t domain;
  int depth;  // Negative for a start/end range.
};

// Those that this thread is in now: its own from the innermost, and then the started ones.
size_t open_ranges(OpenRange* ranges, size_t most);

}  // namespace mpiprof::nvtx
