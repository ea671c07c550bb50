// Each kernel and launch shape that this process has used, and how much GPU time each has had.
#pragma once

#include <cstdint>

#include "counters/filter.h"

namespace mpiprof::counters {

struct Dimensions {
  uint32_t grid[3];
  uint32_t block[3];
};

struct Shape;

struct Kernel {
  void note(Obstacle obstacle) { cell->obstacle = obstacle; }

  CandidateCell* cell;
  NameVerdict verdict;
  Kernel* next;
  uint32_t samples = 0;
  // While a look is taken.
  int64_t recent_ns = 0, total_ns = 0;
  Shape* hottest = nullptr;
};

// Launches that are alike, so that a pass on one stands for all.
struct Shape {
  Kernel* kernel;
  Dimensions dimensions;
  Shape* next;
  uint64_t launches = 0, matches = 0;
  uint64_t last_launch = 0, longest_gap = 0;  // Counted in launches of any kernel.
  int64_t recent_ns = 0, total_ns = 0;        // The first is since the last look.
  int64_t usual_ns = 0, usual_when_sampled_ns = 0;
  uint32_t attempts = 0;
  bool is_sampled = false;
  double heat = 0;
  Shape* next_in_queue = nullptr;
};

// Null when there is no room for another.
Shape* find_shape(const char* mangled, uint32_t device, const Dimensions& dimensions);

void add_duration(const char* mangled, uint32_t device, const Dimensions& dimensions,
                  int64_t duration_ns);

// Gives, hottest first, the busiest shape of each kernel that holds 1% of the GPU time since the
// last look, or of all so far.
Shape* take_a_look();
void forget_heat();

}  // namespace mpiprof::counters
