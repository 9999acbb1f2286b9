#include "address_space.h"

#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

namespace standin {
namespace {

std::byte* to_host(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address & ~kDeviceBit);  // NOLINT(performance-no-int-to-ptr)
}

std::uint64_t map_file(std::uint64_t address, std::uint64_t bytes, int file) {
  const int flags = (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED) |
                    (address != 0 ? MAP_FIXED : 0);
  const void* mapped = mmap(to_host(address), bytes, PROT_READ | PROT_WRITE, flags, file, 0);
  require(mapped != MAP_FAILED, "the stand-in needs memory");
  return reinterpret_cast<std::uint64_t>(mapped);
}

}  // namespace

std::uint64_t AddressSpace::add(Range range) {
  range.address =
      map_file(0, range.bytes, range.file) | (range.kind == Kind::pinned ? 0 : kDeviceBit);
  range.id = ++last_id_;
  ranges_[range.address + range.bytes - 1] = range;
  return range.address;
}

void AddressSpace::remove(std::uint64_t address, Kind kind) {
  const Range* range = find(address);
  require(range != nullptr && range->address == address && range->kind == kind,
          "memory is freed whole, and in the way that it was made");
  munmap(to_host(address), range->bytes);
  if (range->file >= 0) close(range->file);
  ranges_.erase(address + range->bytes - 1);
}

void AddressSpace::map(Range& reserved, int file, int device) {
  map_file(reserved.address, reserved.bytes, file);
  reserved = {Kind::mapped, reserved.bytes, file, device, reserved.address, ++last_id_};
}

void AddressSpace::unmap(Range& mapped) {
  map_file(mapped.address, mapped.bytes, -1);
  close(mapped.file);
  mapped = {Kind::reserved, mapped.bytes, -1, -1, mapped.address};
}

AddressSpace::Range* AddressSpace::find(std::uint64_t address) {
  const auto found = ranges_.lower_bound(address);
  return found != ranges_.end() && found->second.address <= address ? &found->second : nullptr;
}

std::byte* AddressSpace::reach(std::uint64_t address, std::uint64_t bytes) {
  const Range* range = find(address);
  require(range != nullptr && range->kind != Kind::reserved && range->kind != Kind::mapped &&
              address + bytes <= range->address + range->bytes,
          "the device can reach only its own, mapped and pinned memory");
  return to_host(address);
}

std::int64_t AddressSpace::bytes_on(int device) const {
  std::uint64_t sum = 0;
  for (const auto& [last, range] : ranges_) sum += range.device == device ? range.bytes : 0;
  return static_cast<std::int64_t>(sum);
}

int make_memory_file(std::uint64_t bytes) {
  const int file = memfd_create("device", MFD_CLOEXEC);
  const std::string rubbish(std::min<std::uint64_t>(bytes, 64 << 10), '\xa5');
  require(ftruncate(file, static_cast<off_t>(bytes)) == 0 &&
              write(file, rubbish.data(), rubbish.size()) >= 0,
          "the stand-in needs memory");
  return file;
}

}  // namespace standin
