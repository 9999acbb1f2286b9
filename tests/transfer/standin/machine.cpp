#include "machine.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

namespace standin {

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
  hardware_queues = queues != nullptr ? std::stoul(queues) : 0;
  std::thread([this] { run(); }).detach();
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

bool Machine::is_next_in_queue(CUstream stream) {
  if (hardware_queues == 0) return true;
  return stream == *std::ranges::find_if(launch_order_[stream->device], [&](CUstream other) {
           return other->number % hardware_queues == stream->number % hardware_queues;
         });
}

// Returns whether any work is left.
bool Machine::step() {
  background_.remove_if([this](const Work& work) { return chance(2) && work(); });
  std::vector<CUstream> busy;
  std::ranges::copy_if(streams, std::back_inserter(busy),
                       [](CUstream stream) { return !stream->queue.empty(); });
  std::ranges::shuffle(busy, random);
  for (CUstream stream : busy) {
    std::list<CUstream>& order = launch_order_[stream->device];
    if (!is_next_in_queue(stream) || chance(3) || !stream->queue.front()()) continue;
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
