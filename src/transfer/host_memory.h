#pragma once

#include "baton/transfer/memory.h"

#include "descriptor.h"

namespace baton::kv {

// Maps a peer's Memory::allocate for reading. A file that this process has mapped already is not
// mapped again, since each page of a new mapping costs a fault.
std::shared_ptr<const Memory> map_peer_memory(const Descriptor& file);

}  // namespace baton::kv
