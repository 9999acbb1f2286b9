#pragma once

#include "baton/base/json_writer.h"
#include "baton/chat/model.h"

#include "support/temp_dir.h"

namespace baton::chat {

// A model in which a token is a byte, or one of `specials`, or of the added tokens `unmarked`.
inline std::unique_ptr<Model> load_byte_model(const std::vector<std::string>& specials,
                                              const PromptOptions& options,
                                              const std::vector<std::string>& unmarked = {}) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("added_tokens").begin_array();
  for (std::size_t id = 256; const auto* tokens : {&specials, &unmarked}) {
    for (const std::string& token : *tokens) {
      json.begin_object().field("id", id++).field("content", token);
      json.field("special", tokens == &specials).field("normalized", false).end_object();
    }
  }
  json.end_array().key("decoder").raw(R"({"type":"ByteLevel"})");
  json.key("pre_tokenizer").raw(R"({"type":"ByteLevel","add_prefix_space":false})");
  json.key("model")
      .begin_object()
      .field("type", "BPE")
      .key("merges")
      .raw("[]")
      .key("vocab")
      .begin_object();
  for (int byte = 0, hidden = 256; byte < 256; ++byte) {
    const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : hidden++;
    json.raw(fmt::format(R"("\u{:04x}":{})", code, byte));
  }
  json.end_object().end_object().end_object();

  const test::TempDir folder;
  folder.write("tokenizer.json", text);
  folder.write(
      "tokenizer_config.json",
      R"({"chat_template": "{{ messages[-1].content }}", "bos_token": "", "eos_token": ""})");
  return std::make_unique<Model>(folder.path(), options);
}

}  // namespace baton::chat
