#pragma once

#include <gtest/gtest.h>

#include "baton/base/json_writer.h"
#include "baton/chat/reply_reader.h"

#include "reply/reply_format.h"
#include "support/temp_dir.h"

namespace baton::chat {

// A model in which a token is a byte, or one of `specials`.
inline std::unique_ptr<Model> load_byte_model(const std::vector<std::string>& specials,
                                              const PromptOptions& options) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("added_tokens").begin_array();
  for (std::size_t id = 256; const std::string& special : specials) {
    json.begin_object()
        .field("id", id++)
        .field("content", special)
        .field("special", true)
        .end_object();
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

// Such as `reasoning[Hm.] content[Hi] f({"a": 1})`. A call that was cut short lacks its bracket.
inline std::string describe(const Reply& reply) {
  std::string text;
  for (const ReplyPart& part : reply.parts) {
    if (!text.empty()) text += ' ';
    if (part.kind == PartKind::call) {
      text += fmt::format("{}({}{}", part.name, part.text, part.cut_short ? "" : ")");
    } else {
      text += fmt::format("{}[{}]", part.kind == PartKind::content ? "content" : "reasoning",
                          part.text);
    }
  }
  return text;
}

// Reads an output token by token. It also gives the parser that text whole and cut in two at every
// place, and fails the test if any result differs.
inline Reply read_every_way(const Model& model, const ReplyPlan& plan, std::span<const TokenId> ids,
                            generation::FinishReason reason = generation::FinishReason::stop) {
  const TextOptions options;
  const generation::Sampling sampling;
  Reply reply;
  ReplyReader reader(model, plan, options, sampling, reply);
  reader.push(ids);
  reader.finish(reason);

  std::string text;
  ReplyText decoder(model.tokenizer(), options, sampling,
                    model.reply_format().markup_for(plan).tokens);
  decoder.push(ids, text);
  decoder.finish(text);
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    if (cut < text.size() && (text[cut] & 0xc0) == 0x80) continue;
    Reply again;
    const auto parser = model.reply_format().make_parser(plan, again);
    parser->feed(std::string_view(text).substr(0, cut));
    parser->feed(std::string_view(text).substr(cut));
    parser->finish(reason == generation::FinishReason::length);
    if (describe(again) == describe(reply)) continue;
    ADD_FAILURE() << text << "\ncut at " << cut << " gives\n"
                  << describe(again) << "\nand not\n"
                  << describe(reply);
    break;
  }
  return reply;
}

}  // namespace baton::chat
