#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace standin {

// A device's addresses have this bit, so that the host cannot follow them.
inline constexpr std::uint64_t kDeviceBit = std::uint64_t{1} << 55;

// What the devices can reach. Their memory lies in files, so that another process can map it.
class AddressSpace {
 public:
  enum class Kind {
    pinned,
    allocated,  // by cuMemAlloc
    opened,     // from another process's handle
    reserved,
    mapped,  // into a reserved range, and not yet accessible
    accessible,
  };

  struct Range {
    Kind kind;
    std::uint64_t bytes;
    int file = -1;    // its own, to be closed with it
    int device = -1;  // whose memory it takes, if this process has allocated it
    std::uint64_t address = 0;
    std::uint64_t id = 0;  // of what is mapped there
  };

  // Maps the range's file, or else new memory. Returns its address.
  std::uint64_t add(Range range);
  void remove(std::uint64_t address, Kind kind);
  // These fill and empty a reserved range.
  void map(Range& reserved, int file, int device);
  void unmap(Range& mapped);

  // Null if the address is in none.
  Range* find(std::uint64_t address);
  // The bytes must lie in one range.
  std::byte* reach(std::uint64_t address, std::uint64_t bytes);

  std::int64_t count() const { return static_cast<std::int64_t>(ranges_.size()); }
  std::int64_t bytes_on(int device) const;

 private:
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Range> ranges_;  // by their last byte
};

// A new file of that size, whose start holds rubbish.
int make_memory_file(std::uint64_t bytes);

}  // namespace standin
