#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace baton::kv {

// Bytes that lie side by side, in host or device memory.
struct Run {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  // No sum is formed, so a peer's numbers cannot overflow it.
  bool holds(Run inner) const {
    return inner.address >= address && inner.bytes <= bytes &&
           inner.address - address <= bytes - inner.bytes;
  }
};

// What a layout's offsets count in. Functions that can fail throw a TransferError.
class Memory {
 public:
  // Zeroed, and provided by the system only as it is touched. A receiver on the same host can map
  // it for reading.
  static std::shared_ptr<Memory> allocate(std::uint64_t bytes);
  // Zeroed, on a CUDA device.
  static std::shared_ptr<Memory> allocate_on_device(std::uint64_t bytes, int device);
  // Someone else's. It starts at 0, so that an offset is an address.
  static std::shared_ptr<Memory> borrow();
  static std::shared_ptr<Memory> borrow_on_device(int device);

  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  std::uint64_t address() const { return address_; }
  std::uint64_t size() const { return size_; }
  virtual std::optional<int> device() const { return std::nullopt; }
  bool is_borrowed() const { return address_ == 0; }
  // On a GPU, this changes when other memory is mapped at that address. On the host it cannot tell.
  virtual std::uint64_t allocation_id(std::uint64_t) const { return 0; }
  // Of the sealed file behind it, if others can map it.
  virtual std::optional<int> descriptor() const { return std::nullopt; }

  // These copy between runs and their bytes packed side by side, and have finished on return.
  virtual void read(std::span<const Run> runs, std::byte* packed) const;
  virtual void write(std::span<const Run> runs, const std::byte* packed) const;

 protected:
  Memory(std::uint64_t address, std::uint64_t size) : address_(address), size_(size) {}

 private:
  std::uint64_t address_;
  std::uint64_t size_;
};

// For host memory.
inline std::byte* to_pointer(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

}  // namespace baton::kv
