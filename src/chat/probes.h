#pragma once

#include "baton/chat/history.h"

#include "prompt_format.h"

// What a prompt format shows of its model when it is given sample conversations.
namespace baton::chat {

// Renders samples, with a sample tool if the format takes tools.
class Probe {
 public:
  static constexpr std::string_view kQuestion = "A sample question";

  explicit Probe(const PromptFormat& format, bool with_tool = true);

  static Message question() { return {"user", {kQuestion}}; }
  Json tool() const { return sample_["tool"]; }
  // There are two, which differ in their ids alone.
  ToolCall call(std::size_t index = 0) const;
  bool has_tool() const { return has_tool_; }
  bool needs_text_arguments() const { return needs_text_arguments_; }

  // Empty if the format refuses it.
  std::string render(Conversation conversation) const;

 private:
  const PromptFormat& format_;
  JsonParser sample_parser_;
  JsonParser arguments_parser_;
  Json sample_;
  Json arguments_;
  bool has_tool_;
  bool needs_text_arguments_ = false;
};

// A model may have a second template for requests with tools.
TemplateHabits detect_habits(const PromptFormat& format, bool with_tools);
// Text in which every marker stands that the format writes around a turn, a tool, a call or a
// result, or that a known syntax of replies has.
std::string collect_markers(const PromptFormat& format);

}  // namespace baton::chat
