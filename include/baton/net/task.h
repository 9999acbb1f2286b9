#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace baton::net {

namespace detail {

void* allocate_frame(std::size_t bytes);
void free_frame(void* frame, std::size_t bytes) noexcept;

template <class T>
struct ReturnSlot {
  std::optional<T> value;

  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
};

template <>
struct ReturnSlot<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

// A coroutine that starts when it is awaited and stays on its event loop.
//
// A task is never destroyed while it waits. To end one early, close what it is waiting on.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::ReturnSlot<T> {
    std::coroutine_handle<> caller;
    std::exception_ptr exception;

    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    // NOLINTNEXTLINE(misc-new-delete-overloads): a coroutine's delete is given the size.
    static void* operator new(std::size_t bytes) { return detail::allocate_frame(bytes); }
    static void operator delete(void* frame, std::size_t bytes) {
      detail::free_frame(frame, bytes);
    }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return false; }

  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) noexcept {
    handle_.promise().caller = caller;
    return handle_;
  }

  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace baton::net
