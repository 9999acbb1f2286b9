#pragma once

namespace baton {

// While one lives, an allocation on its thread that fails is tried again for a few seconds before
// it throws. It is for small steps that cannot be undone or left out, such as a destructor's
// message to another thread. Meanwhile the requests that hold the memory fail, and free it.
class WaitForMemory {
 public:
  WaitForMemory();
  WaitForMemory(const WaitForMemory&) = delete;
  WaitForMemory& operator=(const WaitForMemory&) = delete;
  ~WaitForMemory();
};

}  // namespace baton
