#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/digest.h"
#include "baton/jinja/value.h"

// A conversation's next turn need not render its history again. A rendering reports checkpoints in
// its loop over `messages`, and a key that stands for all that the text up to there depends on. A
// later rendering with the same key can start at one of those checkpoints.
//
//   text:  before the loop | pass | pass | pass | pass | later passes, and after the loop
//                          ^      ^      ^      ^      ^
//                          marks, with checkpoints     settled_bytes: the key covers all before it
namespace baton::jinja {

// The state of a rendering before one pass of that loop.
struct Checkpoint {
  // A namespace's attribute that the earlier passes have set.
  struct Change {
    std::size_t attribute = 0;  // in the order in which the loop mentions them
    Kind kind = Kind::none;     // or boolean, integer or string
    std::int64_t integer = 0;
    std::string text;
    Origin origin = Origin::trusted;
  };

  std::size_t message = 0;  // the index of that pass's message
  std::vector<Change> changes;
};

// What a rendering has found out for later ones.
struct Progress {
  struct Mark {
    std::size_t offset = 0;  // in the text
    Checkpoint checkpoint;
  };

  KeyedDigest key{};
  // Every rendering with that key has the same text up to this offset, with the same origins.
  std::size_t settled_bytes = 0;
  std::vector<Mark> marks;  // in order, and none past that offset
};

struct Resume {
  // Renderings with different salts share no key.
  std::string_view salt;
  // Gives one of the checkpoints that came with the key, or null. It is asked for the longest
  // history first. Once it gives one, the rendering's text begins at that checkpoint.
  std::function<const Checkpoint*(const KeyedDigest& key)> find;
  // There is a key after each stretch of messages of about this size.
  std::size_t stretch_bytes = 8192;

  // Set by the rendering, unless it cannot be resumed or got no further than the key that was
  // found.
  std::optional<Progress> progress;
};

}  // namespace baton::jinja
