#pragma once

#include <chrono>
#include <string>
#include <utility>

namespace baton::kv {

using Clock = std::chrono::steady_clock;

// Throws a TransferError with the text of errno.
[[noreturn]] void throw_system_error(const std::string& action);

class Descriptor {
 public:
  // Throws if `number` is the -1 of a failed `action`.
  Descriptor(int number, const char* action);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// Wakes a thread that is in poll().
class Signal {
 public:
  Signal();

  void raise() const;
  void clear() const;
  // Whether it is raised, after waiting for that at most `limit`.
  bool wait(std::chrono::milliseconds limit) const;
  int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

}  // namespace baton::kv
