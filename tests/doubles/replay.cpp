// Plays a recording through the doubles, at the pace at which it happened:
//   replay SCRIPT [--keep-pace]
// tests/support/recordings.py writes the script, a line for each step in the order of time.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <fstream>
#include <iostream>
#include <sstream>

#include "driver.h"

using namespace gpu_double;

void announce_openacc_event(std::istream& line);

namespace {

constexpr uintptr_t kStream = 13;

// From recorded time to ours. It grows with each delay, so that order is kept on a slow machine.
// That adds idle time, which the option --keep-pace avoids.
int64_t shift = 0;
bool keeps_pace;

void reach(uint64_t recorded) {
  if (shift) sleep_until(recorded + shift);
  if (!shift || !keeps_pace) shift = now() - recorded;
}

std::string rest_of(std::istream& line) {
  std::string text;
  std::getline(line >> std::ws, text);
  return text;
}

Record read_record(std::istream& line) {
  Record record;
  std::string hex;
  size_t name_offset;
  line >> hex >> record.times_offset >> name_offset;
  for (size_t at = 0; at < hex.size(); at += 2)
    record.bytes += char(std::stoi(hex.substr(at, 2), nullptr, 16));
  if (name_offset) {
    // A new copy each time, as CUPTI 12.9 makes of some names.
    const char* name = strdup(rest_of(line).c_str());
    std::memcpy(&record.bytes[name_offset], &name, sizeof name);
  }
  return record;
}

Call read_call(std::istream& line) {
  Call call{0, 0, kStream};
  line >> call.id >> call.correlation;
  for (uint32_t* sizes : {call.grid, call.block}) line >> sizes[0] >> sizes[1] >> sizes[2];
  if (line) call.kernel = strdup(rest_of(line).c_str());
  return call;
}

}  // namespace

int main(int argc, char** argv) {
  keeps_pace = argc > 2 && std::strcmp(argv[2], "--keep-pace") == 0;
  std::ifstream script(argv[1]);
  std::vector<std::pair<Call, uint64_t>> entered;
  for (std::string text, step; std::getline(script, text);) {
    std::istringstream line(text);
    uint64_t time;
    line >> step >> time;
    if (time) reach(time);
    Tool* tool = driver().tool;
    if (step == "device") driver().devices = {read_record(line)};
    if (step == "start") start();
    if (step == "push") nvtxRangePushA(rest_of(line).c_str());
    if (step == "pop") nvtxRangePop();
    if (step == "load") dlopen(rest_of(line).c_str(), RTLD_LAZY);
    if (step == "acc") announce_openacc_event(line);
    if (step == "enter") {
      enter(entered.emplace_back(read_call(line), now()).first);
    }
    if (step == "exit") {
      const auto [call, start] = entered.back();
      entered.pop_back();
      leave(call);
      if (tool) tool->on_call(call.id, start, now(), call.correlation);
    }
    if (step == "work") {
      Record record = read_record(line);
      if (record.times()[1]) record.times()[0] += shift, record.times()[1] += shift;
      run(record, kStream);
    }
  }
  std::cout << "replayed\n";
}
