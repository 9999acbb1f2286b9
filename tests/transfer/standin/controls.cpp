#include "controls.h"

#include <memory>
#include <thread>

#include "machine.h"

using namespace standin;

void standin_share_queues(std::uint64_t queues) {
  const std::scoped_lock lock(Machine::get().mutex);
  Machine::get().hardware_queues = queues;
}

void standin_seed(std::uint32_t seed) {
  const std::scoped_lock lock(Machine::get().mutex);
  Machine::get().random.seed(seed);
}

void standin_allow_peer_access(bool allowed) {
  const std::scoped_lock lock(Machine::get().mutex);
  Machine::get().has_peer_access = allowed;
}

std::int64_t standin_live_objects() {
  const std::scoped_lock lock(Machine::get().mutex);
  return Machine::get().live_objects + Machine::get().memory.count();
}

std::int64_t standin_device_bytes(int device) {
  const std::scoped_lock lock(Machine::get().mutex);
  return Machine::get().memory.bytes_on(device) + Machine::get().nccl_bytes.at(device);
}

void standin_occupy(int device) {
  static CUstream_st stream;
  static bool is_occupied = false;
  Machine& machine = Machine::get();
  Machine::Lock lock(machine.mutex);
  is_occupied = device >= 0;
  if (is_occupied) {
    stream.device = device;
    machine.streams.insert(&stream);
    machine.launch(&stream, [] { return !is_occupied; });
  } else {
    machine.wait_for(lock, &stream);
    machine.streams.erase(&stream);
  }
}

void standin_run_model_step(int first, int count, bool with_collectives) {
  constexpr int kLayers = 3;
  Machine& machine = Machine::get();
  Machine::Lock lock(machine.mutex);
  std::deque<CUstream_st> streams;
  for (int device = first; device < first + count; ++device) {
    machine.streams.insert(&streams.emplace_back(device, machine.random()));
  }
  for (int layer = 0; layer < kLayers; ++layer) {
    const auto arrived = std::make_shared<std::set<int>>();
    for (CUstream_st& stream : streams) {
      machine.launch(&stream, [] { return Machine::get().chance(3); });
      if (with_collectives) {
        machine.launch(&stream, [=, device = stream.device] {
          arrived->insert(device);
          return std::ssize(*arrived) == count;
        });
      }
      // Each rank is a process of its own, so other launches come in between.
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      lock.lock();
    }
  }
  for (CUstream_st& stream : streams) machine.wait_for(lock, &stream);
  for (CUstream_st& stream : streams) machine.streams.erase(&stream);
}
