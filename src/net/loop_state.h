#pragma once

#include <thread>
#include <vector>

#include <boost/asio/io_context.hpp>

#include "baton/net/event_loop.h"

#include "turn_queue.h"

namespace baton::net {

namespace asio = boost::asio;

// Naming the executor spares every operation a type-erased one.
using Executor = asio::io_context::executor_type;

struct EventLoop::State {
  asio::io_context io{1};
  std::vector<std::coroutine_handle<>> ready;
  std::vector<std::coroutine_handle<>> at_end_of_round;
  TurnQueue turns;
  bool has_round = false;  // one is posted or running
  TimePoint round_began;
  std::thread thread;
};

inline Executor current_executor() {
  return EventLoop::current().state().io.get_executor();
}

}  // namespace baton::net
