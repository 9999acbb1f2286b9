#pragma once

namespace baton::fleet {

// Something that is read from a worker for as long as it is up.
class Feed {
 public:
  virtual ~Feed() = default;

  // Nothing is delivered after this.
  virtual void stop() = 0;
};

}  // namespace baton::fleet
