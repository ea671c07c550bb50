// Checks the library's own map and clock against the standard ones, and prints what differs.
#include <cstdio>
#include <map>
#include <random>

#include "ring/flat_map.h"
#include "ring/thread_clock.h"

using namespace mpiprof;

void check_map() {
  std::mt19937 random(1);
  FlatMap<int> ours;
  std::map<uint64_t, int> model;
  for (int step = 1; step < 300'000; ++step) {
    const uint64_t key = 64 * (random() % (1 + step / 200));
    const int* found = ours.find({key});
    if ((found ? *found : 0) != (model.count(key) ? model[key] : 0) ||
        ours.size() != model.size()) {
      return void(std::printf("the map differs at step %d\n", step));
    }
    if (random() % 2) {
      *ours.find_or_add({key}) = model[key] = step;
    } else {
      ours.erase({key});
      model.erase(key);
    }
  }
}

void check_clock() {
  constexpr int64_t kToleranceNs = 1000;
  ThreadClock clock;
  int64_t previous = 0;
  for (int reading = 0; reading < 1'000'000; ++reading) {
    if (reading % 100'000 == 0) sleep_ns(7 * kMillisecond);
    const int64_t before = now_ns(), ours = clock.now_ns(), after = now_ns();
    if (ours < previous || ours < before - kToleranceNs || ours > after + kToleranceNs) {
      return void(std::printf("the clock gave %ld between %ld and %ld\n", ours, before, after));
    }
    previous = ours;
  }
}

int main() {
  check_map();
  check_clock();
}
