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

}  // namespace mpiprof::nvtx
