// PyTorch ends each range's name with numbers that never repeat, as in "aten::linear, seq = 7,
// op_id = 91". src/mpiprof/analysis/range_names.py has the same rule.
#pragma once

#include <string_view>

namespace mpiprof::nvtx {

// The name without them.
inline std::string_view operation_of(std::string_view name) {
  constexpr std::string_view kNumbered[] = {", seq = ", ", stashed seq = ", ", op_id = "};
  for (size_t at = name.find(", "); at != name.npos; at = name.find(", ", at + 1)) {
    for (const std::string_view field : kNumbered) {
      const size_t number = at + field.size();
      if (at && number < name.size() && std::string_view(name.data() + at, field.size()) == field &&
          name.find_first_of("-0123456789", number) == number) {
        return {name.data(), at};
      }
    }
  }
  return name;
}

}  // namespace mpiprof::nvtx
