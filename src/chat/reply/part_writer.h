#pragma once

#include "baton/chat/reply.h"

#include "reply/call_syntax.h"

namespace baton::chat {

// Adds what a parser finds to a reply, less any framing bytes.
class PartWriter {
 public:
  explicit PartWriter(Reply& reply) : parts_(&reply.parts) {}

  // A template puts white space before a marker, and newlines after one. Neither is the model's
  // text. So if a marker may follow, white space at the end waits for what comes next.
  void add_text(PartKind kind, std::string_view text, bool marker_may_follow = false);
  void add_marker();
  // Later text is a new part, and is left as it is.
  void end_part() { part_is_open_ = false; }
  // At the end of the output.
  void release_space();

  // An empty `id` gets a new one.
  void open_call(std::string name, std::string id, CallSyntax::Ids ids);
  void add_arguments(std::string_view text);
  void close_call(bool cut_short);
  std::size_t closed_calls() const { return closed_calls_; }

 private:
  void append(PartKind kind, std::string_view text);

  std::vector<ReplyPart>* parts_;
  bool part_is_open_ = false;
  bool after_marker_ = false;
  PartKind space_kind_ = PartKind::content;
  std::string space_;
  std::size_t closed_calls_ = 0;
};

}  // namespace baton::chat
