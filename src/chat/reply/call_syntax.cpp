#include "reply/call_syntax.h"

#include <vector>

#include <fmt/core.h>

namespace baton::chat {
namespace {

using Body = CallSyntax::Body;
using Ids = CallSyntax::Ids;

CallSyntax dsml(std::string_view name, std::string_view section) {
  return {.name = name,
          .body = Body::tagged,
          .section_open = fmt::format("<｜DSML｜{}>\n", section),
          .call_open = "<｜DSML｜invoke name=\"",
          .name_close = "\">\n",
          .call_close = "</｜DSML｜invoke>\n",
          .section_close = fmt::format("</｜DSML｜{}>", section),
          .key_open = "<｜DSML｜parameter name=\"",
          .key_close = "\" string=\"",
          .value_open = "\">",
          .value_close = "</｜DSML｜parameter>",
          .string_attribute = "true",
          .other_attribute = "false",
          .xgrammar_style = "deepseek_xml"};
}

}  // namespace

std::span<const CallSyntax> call_syntaxes() {
  static const std::vector<CallSyntax> all{
      {.name = "hermes",
       .body = Body::object,
       .call_open = "<tool_call>\n",
       .call_close = "\n</tool_call>",
       .separator = "\n"},
      {.name = "qwen3_coder",
       .body = Body::tagged,
       .section_open = "<tool_call>\n",
       .call_open = "<function=",
       .name_close = ">\n",
       .call_close = "\n</function>",
       .separator = "\n</tool_call>\n<tool_call>\n",
       .section_close = "\n</tool_call>",
       .key_open = "<parameter=",
       .key_close = ">",
       .value_close = "</parameter>",
       .pads_values = true,
       .xgrammar_style = "qwen_xml"},
      {.name = "deepseek_v3",
       .section_open = "<｜tool▁calls▁begin｜>",
       .call_open = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
       .name_close = "\n```json\n",
       .call_close = "\n```<｜tool▁call▁end｜>",
       .separator = "\n",
       .section_close = "<｜tool▁calls▁end｜>"},
      {.name = "deepseek_v31",
       .section_open = "<｜tool▁calls▁begin｜>",
       .call_open = "<｜tool▁call▁begin｜>",
       .name_close = "<｜tool▁sep｜>",
       .call_close = "<｜tool▁call▁end｜>",
       .section_close = "<｜tool▁calls▁end｜>"},
      dsml("deepseek_v32", "function_calls"),
      dsml("deepseek_v4", "tool_calls"),
      {.name = "glm",
       .body = Body::tagged,
       .call_open = "<tool_call>",
       .call_close = "</tool_call>",
       .key_open = "<arg_key>",
       .key_close = "</arg_key>",
       .value_open = "<arg_value>",
       .value_close = "</arg_value>",
       .xgrammar_style = "glm_xml"},
      {.name = "kimi_k2",
       .section_open = "<|tool_calls_section_begin|>",
       .call_open = "<|tool_call_begin|>",
       .name_prefix = "functions.",
       .name_close = "<|tool_call_argument_begin|>",
       .call_close = "<|tool_call_end|>",
       .section_close = "<|tool_calls_section_end|>",
       .ids = Ids::numbered},
      {.name = "minimax",
       .body = Body::tagged,
       .section_open = "<minimax:tool_call>\n",
       .call_open = "<invoke name=\"",
       .name_close = "\">\n",
       .call_close = "</invoke>\n",
       .section_close = "</minimax:tool_call>",
       .key_open = "<parameter name=\"",
       .key_close = "\">",
       .value_close = "</parameter>",
       .xgrammar_style = "minimax_xml"},
      {.name = "mistral",
       .call_open = "[TOOL_CALLS]",
       .id_open = "[CALL_ID]",
       .name_close = "[ARGS]",
       .ids = Ids::nine_characters},
      {.name = "mistral_json",
       .body = Body::object,
       .section_open = "[TOOL_CALLS]",
       .separator = ", ",
       .is_list = true,
       .ids = Ids::nine_characters},
      {.name = "llama3_json",
       .body = Body::object,
       .section_open = "<|python_tag|>",
       .separator = "; ",
       .arguments_key = "parameters",
       .needs_no_marker = true},
      {.name = "gemma4",
       .body = Body::bare,
       .call_open = "<|tool_call>call:",
       .call_close = "<tool_call|>",
       .string_quote = "<|\"|>",
       .xgrammar_style = "gemma"},
      {.name = "seed_oss",
       .body = Body::tagged,
       .section_open = "<seed:tool_call>\n",
       .call_open = "<function=",
       .name_close = ">\n",
       .call_close = "</function>",
       .separator = "\n</seed:tool_call>\n<seed:tool_call>\n",
       .section_close = "\n</seed:tool_call>",
       .key_open = "<parameter=",
       .key_close = ">",
       .value_close = "</parameter>\n"},
  };
  return all;
}

std::span<const ReasoningSyntax> reasoning_syntaxes() {
  static const std::vector<ReasoningSyntax> all{
      {"think", "<think>", "</think>"},
      {"mistral", "[THINK]", "[/THINK]"},
      {"gemma4", "<|channel>thought\n", "<channel|>"},
      {"seed_oss", "<seed:think>", "</seed:think>"},
      {"apertus", "<|inner_prefix|>", "<|inner_suffix|>"}};
  return all;
}

const CallSyntax& hermes_calls() {
  return call_syntaxes().front();
}

ReplySyntax harmony_syntax() {
  return {ReasoningSyntax{"harmony", "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"},
          CallSyntax{.name = "harmony",
                     .call_open = "<|channel|>commentary to=",
                     .name_prefix = "functions.",
                     .name_close = " <|constrain|>json<|message|>"}};
}

}  // namespace baton::chat
