// Preloaded into the daemon, it makes some of its allocations fail. The file that FAILING_NEW names
// holds a 32-bit number N, which a test may change at any time: one call in N fails, or none for 0.
// A second such number counts the calls.

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <random>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

struct Shared {
  std::atomic<std::uint32_t> one_in;
  std::atomic<std::uint32_t> calls;
};

Shared* map_file() {
  const int file = open(secure_getenv("FAILING_NEW"), O_RDWR | O_CLOEXEC);
  void* page = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) std::abort();
  close(file);
  return static_cast<Shared*>(page);
}

bool is_to_fail() {
  static Shared* const shared = map_file();
  static std::atomic<unsigned> threads = 0;
  thread_local std::minstd_rand random(++threads);
  ++shared->calls;
  const std::uint32_t one_in = shared->one_in;
  return one_in != 0 && random() % one_in == 0;
}

}  // namespace

// NOLINTBEGIN(misc-new-delete-overloads): the standard library's delete calls free.
void* operator new(std::size_t size) {
  while (true) {
    if (void* memory = is_to_fail() ? nullptr : std::malloc(size)) return memory;
    const std::new_handler handler = std::get_new_handler();
    if (handler == nullptr) throw std::bad_alloc();
    handler();
  }
}

// libzmq uses this form, and aborts when it fails.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
// NOLINTEND(misc-new-delete-overloads)
