// Preloaded into the daemon, it makes some of its allocations fail. The file that FAILING_NEW names
// holds a 32-bit number N, which a test may change at any time: one call in N fails, or none for 0.

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <random>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

const std::atomic<std::uint32_t>* map_setting() {
  const int file = open(secure_getenv("FAILING_NEW"), O_RDONLY | O_CLOEXEC);
  const void* page = mmap(nullptr, sizeof(std::uint32_t), PROT_READ, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) std::abort();
  close(file);
  return static_cast<const std::atomic<std::uint32_t>*>(page);
}

bool is_to_fail() {
  static const std::atomic<std::uint32_t>* const setting = map_setting();
  static std::atomic<unsigned> threads = 0;
  thread_local std::minstd_rand random(++threads);
  const std::uint32_t one_in = *setting;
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
