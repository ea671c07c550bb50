// For the thread sanitizer: threads that come and go record into a small ring, while another reads
// it as the agent does. It prints how many events were read or dropped, totalled, and torn.
#include <atomic>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "ring/recorder.h"

using namespace mpiprof;

namespace {

constexpr int kRounds = 5, kThreads = 4, kEvents = 20'000;

std::atomic<bool> has_ended;
uint64_t events_read, events_wrong;

void record(int writer) {
  Recorder& recorder = *Recorder::get();
  for (int event = 0; event < kEvents; ++event) {
    const StringId name = recorder.segment().intern("name " + std::to_string(event % 300));
    ++recorder.total(name, 0, [] { return RangeCell{}; }).count;
    recorder.emit(RangeEvent{event, writer, event + writer});
  }
}

void read_blocks(char* base) {
  auto& header = *reinterpret_cast<SegmentHeader*>(base);
  auto* blocks = reinterpret_cast<BlockHeader*>(base + kBlockTableOffset);
  for (BlockHeader* block = blocks; block < blocks + header.block_count; ++block) {
    const BlockState state = observe(block->state);
    if (state == BlockState::kFree) continue;
    const auto* events =
        reinterpret_cast<const RangeEvent*>(Segment::get()->content_of(*block)->events);
    for (const uint32_t written = observe(block->written); block->shipped < written;) {
      const RangeEvent& event = events[block->shipped++];
      ++events_read;
      events_wrong += event.mpi_ns != event.start_ns + event.duration_ns;
    }
    if (state == BlockState::kFull) publish(block->state, BlockState::kFree);
  }
  publish(header.blocks_returned, header.blocks_returned + 1);
}

}  // namespace

int main() {
  char* base = reinterpret_cast<char*>(&Segment::get()->process()) - kCellsOffset;
  std::thread agent([&] {
    while (!has_ended) read_blocks(base);
    read_blocks(base);
  });
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::thread> writers;
    for (int writer = 0; writer < kThreads; ++writer) writers.emplace_back(record, writer);
    for (std::thread& writer : writers) writer.join();
  }
  has_ended = true;
  agent.join();

  uint64_t dropped = 0, totalled = 0;
  for (uint32_t id = 0; id < reinterpret_cast<SegmentHeader*>(base)->cell_count; ++id) {
    const char* cell = base + kCellsOffset + id * kCellBytes;
    if (*cell == char(ThreadCell{}.kind))
      dropped += reinterpret_cast<const ThreadCell*>(cell)->events_dropped;
    if (*cell == char(RangeCell{}.kind))
      totalled += reinterpret_cast<const RangeCell*>(cell)->count;
  }
  std::printf("%lu %lu %lu\n", events_read + dropped, totalled, events_wrong);
}
