#include "counters/filter.h"

#include <cxxabi.h>
#include <regex.h>

#include <cctype>
#include <cstdio>

#include "counters/functions.h"
#include "cuda/totals.h"
#include "nvtx/operations.h"
#include "nvtx/ranges.h"

namespace mpiprof::counters {
namespace {

constexpr size_t kMostOpenRanges = 128;

// One word of the NVTX variable: its first letter says what it is, and the rest is a pattern.
//   + -      begins an expression to include or exclude, all of whose paths must hold
//   P B T E  begins a path, with its domain: anywhere, at the bottom, on top, or at both ends
//   S A      a range of the path: directly inside the one before, or anywhere inside it
struct Term {
  char kind;
  regex_t pattern;
  FlatMap<bool> verdicts;

  bool is_step() const { return kind == 'S' || kind == 'A'; }

  bool is_in(std::string_view text) const {
    char* copy = strndup(text.data(), text.size());
    const bool verdict = copy && regexec(&pattern, copy, 0, nullptr, 0) == 0;
    std::free(copy);
    return verdict;
  }

  bool matches(StringId text) {
    if (const bool* known = verdicts.find({text})) return *known;
    const std::string_view whole = segment->text(text);
    const bool verdict = is_in(whole) || (is_step() && is_in(nvtx::operation_of(whole)));
    if (bool* place = verdicts.find_or_add({text})) *place = verdict;
    return verdict;
  }
};

regex_t wanted, excluded;
bool has_wanted, has_excluded;
const char* name_forms = "";  // Of f, d and m: function, demangled and mangled.
Term* terms;                  // Ends with one of kind 0.

bool compile(regex_t& pattern, const char* text) {
  return regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB) == 0;
}

const char* given(const char* variable) {
  const char* text = std::getenv(variable);
  return text && *text ? text : nullptr;
}

bool load_terms(const char* text) {
  char* rest = strdup(text);
  const size_t count = std::count(text, text + std::strlen(text), '\t') + 1;
  terms = static_cast<Term*>(std::calloc(count + 1, sizeof(Term)));
  if (!rest || !terms) return false;
  for (Term* term = terms; char* word = strsep(&rest, "\t"); ++term) {
    term->kind = *word;
    if (!compile(term->pattern, word[1] ? word + 1 : "^")) return false;
  }
  return true;
}

// The last name outside all brackets, as in "void a::b<int>(int)".
std::string_view function_in(const char* demangled) {
  std::string_view name;
  int depth = 0;
  for (const char* at = demangled; *at; ++at) {
    depth += !!std::strchr("<([{", *at) - !!std::strchr(">)]}", *at);
    if (depth || !(std::isalnum(static_cast<unsigned char>(*at)) || *at == '_')) continue;
    const bool goes_on = name.data() + name.size() == at;
    name = goes_on ? std::string_view(name.data(), name.size() + 1) : std::string_view(at, 1);
  }
  return name;
}

// GCC's demangler refuses very long names. These begin _ZN6Kokkos4Impl5launchI, or _Z6launchI.
std::string_view function_in_mangled(const char* mangled) {
  std::string_view name = mangled;
  for (const char* at = mangled + 2 + (mangled[2] == 'N'); std::isdigit(*at);) {
    char* start;
    const size_t length = std::strtoul(at, &start, 10);
    name = {start, strnlen(start, length)};
    at = start + name.size();
  }
  return name;
}

// With -rdc, nvcc puts __nv_static_LENGTH_ID_ ahead of a static kernel's name.
const char* without_static_prefix(const char* symbol) {
  unsigned length;
  int start = 0;
  std::sscanf(symbol, "__nv_static_%4u_%n", &length, &start);
  return start && std::strlen(symbol + start) > length ? symbol + start + length + 1 : symbol;
}

bool path_holds_from(Term* path, Term* step, const nvtx::OpenRange* range,
                     const nvtx::OpenRange* end) {
  if (!step->matches(range->name)) return false;
  if (step == path + 1) return range->depth == 0 || (path->kind != 'B' && path->kind != 'E');
  for (const auto* outer = range + 1; range->depth > 0 && outer < end; ++outer) {
    if (outer->domain != range->domain || outer->depth < 0) continue;
    if (path_holds_from(path, step - 1, outer, end)) return true;
    if (step->kind == 'S') break;
  }
  return false;
}

bool path_holds(Term* path, Term* last_step, const nvtx::OpenRange* open, size_t count) {
  const bool must_be_top = path->kind == 'T' || path->kind == 'E';
  for (const auto* range = open; range < open + count; ++range) {
    const bool is_covered = range->depth >= 0 && std::any_of(open, range, [&](const auto& inner) {
                              return inner.domain == range->domain;
                            });
    if (!(must_be_top && is_covered) && path->matches(range->domain) &&
        path_holds_from(path, last_step, range, open + count)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool load_filters() {
  const char *name = given(kKernelVariable), *exclusion = given(kExcludeVariable);
  if (const char* forms = given(kNameFormsVariable)) name_forms = strdup(forms);
  const bool loaded = name_forms && (!name || compile(wanted, name)) &&
                      (!exclusion || compile(excluded, exclusion)) &&
                      (!given(kRangesVariable) || load_terms(given(kRangesVariable)));
  has_wanted = loaded && name;
  has_excluded = loaded && exclusion;
  if (!loaded) deny(Denial::kError, segment->intern("the kernel filters could not be compiled"));
  return loaded;
}

bool has_filters() {
  static const bool counts = setting(kSkipVariable) || setting(kCountVariable);
  return has_wanted || terms || counts;
}

NameVerdict judge_name(const char* mangled) {
  const char* symbol = without_static_prefix(mangled);
  const bool is_mangled = std::strncmp(symbol, "_Z", 2) == 0;
  char* demangled = is_mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
  const std::string_view bare = demangled    ? function_in(demangled)
                                : is_mangled ? function_in_mangled(symbol)
                                             : symbol;
  char* function = strndup(bare.data(), bare.size());
  const char* forms[] = {function, demangled ? demangled : symbol, mangled};
  const auto matches = [&](const regex_t& pattern, const char* allowed) {
    for (int form = 0; form < 3; ++form) {
      if (forms[form] && std::strchr(allowed, "fdm"[form]) &&
          regexec(&pattern, forms[form], 0, nullptr, 0) == 0) {
        return true;
      }
    }
    return false;
  };
  const NameVerdict verdict{cuda::intern_kernel_name(*segment, bare),
                            !has_wanted || matches(wanted, name_forms),
                            has_excluded && matches(excluded, "fdm"),
                            strcasestr(mangled, "nccl") || strcasestr(mangled, "nvshmem")};
  std::free(function);
  std::free(demangled);
  return verdict;
}

bool is_in_wanted_ranges() {
  if (!terms) return true;
  nvtx::OpenRange open[kMostOpenRanges];
  const size_t count = nvtx::open_ranges(open, kMostOpenRanges);
  bool needs_one = false, is_in_one = false;
  for (Term* term = terms; term->kind;) {
    const bool includes = term++->kind == '+';
    bool holds = true;
    while (term->kind && term->kind != '+' && term->kind != '-') {
      Term* path = term++;
      while (term->is_step()) ++term;
      holds = holds && path_holds(path, term - 1, open, count);
    }
    if (holds && !includes) return false;
    needs_one |= includes;
    is_in_one |= includes && holds;
  }
  return is_in_one || !needs_one;
}

}  // namespace mpiprof::counters
