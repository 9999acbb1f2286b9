#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "baton/jinja/resume.h"

#include "loop_inputs.h"
#include "text.h"

namespace baton::jinja {

// Serves a Resume during one rendering.
//
// The key for message N covers the text before the loop, the loop's inputs, and the messages up to
// and including N. The passes before N can read nothing else but later messages, by a subscript. A
// rendering in which they do so reports no progress.
class Resumer {
 public:
  Resumer(Resume& resume, Value messages, Text& output)
      : resume_(resume), messages_(std::move(messages)), output_(output) {}

  // For a loop in the outermost scope. If it is the one to follow, this gives the number of passes
  // to leave out, and puts the output and the namespaces into the state that follows them.
  std::optional<std::size_t> begin_loop(const For& loop, const Value& iterable,
                                        const Scopes& scopes);
  // Before each pass of such a loop.
  void begin_pass();
  void note_subscript(const Value& object, const Value& key);

 private:
  // A message at which there is a key.
  struct Stop {
    std::int64_t message = 0;
    KeyedDigest history{};  // of the messages up to and including it
  };

  bool has_found_main_loop() const;
  void find_stops();
  KeyedDigest digest_context(const LoopInputs& inputs);
  KeyedDigest key_of(const Stop& stop, const KeyedDigest& context);
  std::optional<Checkpoint> take_checkpoint() const;
  void restore(const Checkpoint& checkpoint);

  Resume& resume_;
  const Value messages_;
  Text& output_;
  Digester digester_;
  std::optional<std::vector<Stop>> stops_;
  std::size_t history_bytes_ = 0;
  bool has_resumed_ = false;

  // Of the loop that is being followed.
  LoopInputs inputs_;
  std::optional<Progress> progress_;  // until the pass of `last_stop_`
  std::int64_t last_stop_ = 0;
  std::int64_t next_message_ = 0;
};

}  // namespace baton::jinja
