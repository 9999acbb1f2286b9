#pragma once

#include <gtest/gtest.h>

#include "baton/chat/reply_reader.h"

#include "reply/reply_format.h"
#include "support/byte_model.h"

namespace baton::chat {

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
