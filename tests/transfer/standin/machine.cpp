#include "machine.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

namespace standin {
namespace {

constexpr std::uint64_t kDeviceBit = std::uint64_t{1} << 55;
constexpr std::align_val_t kAlignment{256};

std::byte* to_host(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address & ~kDeviceBit);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void violation(const std::string& rule) {
  std::fprintf(stderr, "a rule of CUDA or NCCL was broken: %s\n", rule.c_str());
  std::abort();
}

std::vector<CUcontext>& context_stack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

int current_device() {
  require(!context_stack().empty(), "a context must be current");
  return context_stack().back()->device;
}

Machine& Machine::get() {
  static auto* machine = new Machine;  // Its thread runs until the process ends.
  return *machine;
}

Machine::Machine() {
  const char* queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  has_one_queue = queues != nullptr && std::string_view(queues) == "1";
  std::thread([this] { run(); }).detach();
}

std::uint64_t Machine::allocate(std::uint64_t bytes, bool on_device) {
  void* memory = std::memset(operator new(bytes, kAlignment), 0xa5, bytes);
  const auto address = reinterpret_cast<std::uint64_t>(memory) | (on_device ? kDeviceBit : 0);
  allocations_[address + bytes - 1] = {address, bytes};
  ++live_objects;
  return address;
}

void Machine::release(std::uint64_t address) {
  const auto found = allocations_.lower_bound(address);
  require(found != allocations_.end() && found->second.address == address,
          "only an allocation can be freed");
  allocations_.erase(found);
  operator delete(to_host(address), kAlignment);
  --live_objects;
}

std::byte* Machine::reach(std::uint64_t address, std::uint64_t bytes) {
  const auto found = allocations_.lower_bound(address);
  require(found != allocations_.end() && found->second.holds(address, bytes),
          "the device can reach only its own and pinned memory");
  return to_host(address);
}

void Machine::enqueue(CUstream stream, Work work) {
  require(streams.contains(stream), "work needs a live stream that is not the default one");
  require(stream->device == current_device(), "a stream belongs to one device");
  require(!stream->awaits_nccl, "nothing may be put on a stream while NCCL is in progress");
  launch(stream, std::move(work));
}

void Machine::launch(CUstream stream, Work work) {
  stream->queue.push_back(std::move(work));
  launch_order_[stream->device].push_back(stream);
  changed_.notify_all();
}

void Machine::start(Work work) {
  background_.push_back(std::move(work));
  changed_.notify_all();
}

void Machine::wait_for(Lock& lock, CUstream stream) {
  const std::uint64_t goal = stream->finished + stream->queue.size();
  changed_.wait(lock, [&] {
    return !streams.contains(stream) || stream->finished >= goal || stream->queue.empty();
  });
}

void Machine::wait_for_device(Lock& lock) {
  for (CUstream stream : std::set(streams)) {
    if (streams.contains(stream) && stream->device == current_device()) wait_for(lock, stream);
  }
}

Work Machine::after_device(int device) const {
  std::map<CUstream, std::uint64_t> goals;
  for (CUstream stream : streams) {
    if (stream->device == device) goals[stream] = stream->finished + stream->queue.size();
  }
  return [this, goals] {
    return std::ranges::all_of(goals, [this](const auto& entry) {
      const auto [stream, goal] = entry;
      return !streams.contains(stream) || stream->finished >= goal || stream->queue.empty();
    });
  };
}

// Returns whether any work is left.
bool Machine::step() {
  background_.remove_if([this](const Work& work) { return chance(2) && work(); });
  std::vector<CUstream> busy;
  std::ranges::copy_if(streams, std::back_inserter(busy),
                       [](CUstream stream) { return !stream->queue.empty(); });
  std::ranges::shuffle(busy, random_);
  for (CUstream stream : busy) {
    std::list<CUstream>& order = launch_order_[stream->device];
    if (has_one_queue && order.front() != stream) continue;
    if (chance(3) || !stream->queue.front()()) continue;
    order.erase(std::ranges::find(order, stream));
    stream->queue.pop_front();
    ++stream->finished;
    changed_.notify_all();
  }
  return !busy.empty() || !background_.empty();
}

void Machine::run() {
  for (std::uint64_t round = 1;; ++round) {
    Lock lock(mutex);
    if (!step()) changed_.wait(lock);
    lock.unlock();
    // The pause lets callers in, and gives a missing wait the time to show.
    if (round % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(1));
  }
}

}  // namespace standin

extern "C" void standin_use_one_queue(bool one) {
  const std::scoped_lock lock(standin::Machine::get().mutex);
  standin::Machine::get().has_one_queue = one;
}

// Allocations, streams, events and communicators.
extern "C" std::int64_t standin_live_objects() {
  const std::scoped_lock lock(standin::Machine::get().mutex);
  return standin::Machine::get().live_objects;
}
