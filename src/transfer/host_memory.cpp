#include "host_memory.h"

#include <cstring>
#include <limits>
#include <map>
#include <mutex>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "baton/transfer/error.h"

// From Linux 5.1, which is newer than the pinned toolchain's headers.
#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

namespace baton::kv {
namespace {

class BorrowedMemory final : public Memory {
 public:
  BorrowedMemory() : Memory(0, std::numeric_limits<std::uint64_t>::max()) {}
};

class Mapping : public Memory {
 public:
  Mapping(const Descriptor& file, std::uint64_t bytes, int protection)
      : Memory(map(file, bytes, protection), bytes) {}
  ~Mapping() override { munmap(to_pointer(address()), size()); }

 private:
  static std::uint64_t map(const Descriptor& file, std::uint64_t bytes, int protection) {
    const void* mapped = mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), 0);
    if (mapped == MAP_FAILED) throw_system_error("cannot map " + std::to_string(bytes) + " bytes");
    return address_of(mapped);
  }
};

class SharedMemory final : public Mapping {
 public:
  SharedMemory(Descriptor file, std::uint64_t bytes)
      : Mapping(file, bytes, PROT_READ | PROT_WRITE), file_(std::move(file)) {
    // From here on ours is the only mapping that can write, and no reader can lose its pages.
    if (fcntl(file_.get(), F_ADD_SEALS,
              F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) != 0) {
      throw_system_error("cannot seal shared memory");
    }
  }

  std::optional<int> descriptor() const override { return file_.get(); }

 private:
  Descriptor file_;
};

}  // namespace

std::shared_ptr<Memory> Memory::allocate(std::uint64_t bytes) {
  Descriptor file(memfd_create("baton-kv", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    throw_system_error("cannot get " + std::to_string(bytes) + " bytes");
  }
  return std::make_shared<SharedMemory>(std::move(file), bytes);
}

std::shared_ptr<Memory> Memory::borrow() {
  return std::make_shared<BorrowedMemory>();
}

void Memory::read(std::span<const Run> runs, std::byte* packed) const {
  for (const Run& run : runs) {
    std::memcpy(packed, to_pointer(run.address), run.bytes);
    packed += run.bytes;
  }
}

void Memory::write(std::span<const Run> runs, const std::byte* packed) const {
  for (const Run& run : runs) {
    std::memcpy(to_pointer(run.address), packed, run.bytes);
    packed += run.bytes;
  }
}

std::shared_ptr<const Memory> map_peer_memory(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
    throw TransferError("the peer's shared memory could shrink while it is read");
  }
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) throw_system_error("fstat");

  // A mapping keeps its file alive, so no other file can take the inode meanwhile.
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::weak_ptr<const Memory>> mappings;
  const std::scoped_lock lock(mutex);
  std::erase_if(mappings, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Memory>& known = mappings[{facts.st_dev, facts.st_ino}];
  std::shared_ptr<const Memory> memory = known.lock();
  if (!memory) known = memory = std::make_shared<Mapping>(file, facts.st_size, PROT_READ);
  return memory;
}

}  // namespace baton::kv
