#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "baton/base/digest.h"
#include "baton/jinja/value.h"

#include "scopes.h"
#include "syntax.h"

namespace baton::jinja {

// Where `list` begins in `messages`, if it is that list or a slice of it.
std::optional<std::int64_t> offset_in(const Value& messages, const Value& list);

// All that the passes of a loop over messages can read or change outside themselves, but for the
// messages. A pass may read the next message, and any that it gets by a subscript.
struct LoopInputs {
  struct Field {
    Value owner;  // a namespace
    Value name;
    Value at_start;
  };

  // Of the loop, and of each outer value that it or a macro of its mentions, except for `bounds`.
  KeyedDigest digest{};
  // The attributes of namespaces among those. A pass can change nothing else.
  std::vector<Field> fields;
  // Numbers that the passes only compare with their message's index, such as the index of the last
  // question. They change from turn to turn. But to the passes before message N, all that are N or
  // more look alike.
  std::vector<std::int64_t> bounds;
  bool prints = false;
};

// For a loop in the outermost scope that is about to begin, at `messages[first]`. Nothing if it may
// depend on more, as it does on the time if it calls strftime_now.
std::optional<LoopInputs> find_loop_inputs(const For& loop, const Scopes& scopes,
                                           const Value& messages, std::int64_t first,
                                           Digester& digester);

}  // namespace baton::jinja
