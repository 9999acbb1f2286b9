#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "baton/base/error.h"

namespace baton {

// Thrown by the step that overdraws a request's Budget. It is not a Failure, so that code which
// tolerates bad input does not swallow it.
class OverBudget : public std::exception {
 public:
  enum class Cause { steps, memory, text, abandoned };

  OverBudget(Cause cause, Error error) : cause_(cause), error_(std::move(error)) {}
  Cause cause() const { return cause_; }
  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message.c_str(); }

 private:
  Cause cause_;
  Error error_;
};

// The work and memory that one job may use. It is in force on its thread for as long as it lives,
// and is not a parameter because nearly every operation on a request draws on it. With none in
// force, there is no limit.
//
// A step is about one expression of a template, one JSON value visited, or 32 bytes copied. Steps
// are counted and not timed, so a request's verdict does not depend on the machine's speed.
class Budget {
 public:
  // Halved, since memory that one thread takes and another returns can raise what is left.
  static constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max() / 2;

  struct Limits {
    std::int64_t steps = kUnlimited;
    std::int64_t bytes = kUnlimited;
    std::int64_t text_bytes = kUnlimited;  // of a rendered prompt

    static Limits of_request(std::size_t body_bytes, std::size_t context_tokens);
  };

  // Past a limit this one throws a Failure, which says that `subject` needs too much.
  Budget(Limits limits, std::string_view subject);
  // For a request, which is given no more than `most_steps`. Its work stops soon after `abandoned`
  // is set.
  Budget(std::size_t body_bytes, const std::atomic<bool>* abandoned,
         std::int64_t most_steps = kUnlimited);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  std::int64_t steps_spent() const { return steps_drawn_ - remaining.steps; }

  static bool is_in_force() { return remaining.owner != nullptr; }
  // Lowers a request's limits once its model is known.
  static void fit_to_context(std::size_t context_tokens);
  static std::size_t max_text_bytes();

  static void spend(std::size_t steps) {
    remaining.steps -= static_cast<std::int64_t>(steps);
    if (remaining.steps < 0) [[unlikely]]
      draw_steps();
  }
  // For copying, comparing or searching.
  static void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 32); }

  // Call this before allocating. Returns the product.
  static std::int64_t take_memory(std::size_t count, std::size_t bytes_each = 1) {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(count, bytes_each, &bytes) || bytes > remaining.bytes) [[unlikely]]
      refuse_memory();
    remaining.bytes -= bytes;
    return bytes;
  }
  static void return_memory(std::int64_t bytes) { remaining.bytes += bytes; }
  // For memory that is freed at once.
  static void require_memory(std::size_t count, std::size_t bytes_each = 1) {
    return_memory(take_memory(count, bytes_each));
  }
  // For a copy that lasts.
  static void charge_copy(std::size_t bytes) {
    spend_on_bytes(bytes);
    take_memory(bytes);
  }
  // A prompt of that many bytes must be worth tokenizing.
  static void require_text(std::size_t bytes);

 private:
  struct Left {
    Budget* owner;
    std::int64_t steps;  // until the next look at the limit and at `abandoned_`
    std::int64_t bytes;
  };

  static void draw_steps();
  [[noreturn]] static void refuse_memory();

  static inline constinit thread_local Left remaining{nullptr, kUnlimited, kUnlimited};

  Left outer_;
  Limits limits_;
  std::string_view subject_;  // empty for a request
  std::int64_t steps_drawn_ = 0;
  std::size_t body_bytes_ = 0;
  std::size_t context_tokens_ = 0;
  const std::atomic<bool>* abandoned_ = nullptr;
};

}  // namespace baton
