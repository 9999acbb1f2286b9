#include "logprob_writer.h"

#include <algorithm>
#include <cmath>

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

namespace baton::api {
namespace {

using generation::Logprob;
using generation::TokenLogprobs;

// As OpenAI spells a token. Parts of different characters must not look alike, being used as keys.
std::string spell(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

void write_entry_fields(JsonWriter& json, std::string_view bytes, double logprob) {
  json.field("token", spell(bytes)).field("logprob", logprob).key("bytes").begin_array();
  for (const unsigned char byte : bytes) json.value(byte);
  json.end_array();
}

}  // namespace

std::string LogprobWriter::write(std::span<const TokenLogprobs> positions) {
  return protocol_ == Protocol::chat ? write_chat(positions) : write_completion(positions);
}

std::string LogprobWriter::write_chat(std::span<const TokenLogprobs> positions) const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("content").begin_array();
  for (const auto& [chosen, likeliest] : positions) {
    write_entry_fields(json.begin_object(), tokenizer_.bytes(chosen.token), chosen.value);
    json.key("top_logprobs").begin_array();
    for (const Logprob& other : likeliest) {
      write_entry_fields(json.begin_object(), tokenizer_.bytes(other.token), other.value);
      json.end_object();
    }
    json.end_array().end_object();
  }
  json.end_array().key("refusal").null().end_object();
  return text;
}

std::string LogprobWriter::write_completion(std::span<const TokenLogprobs> positions) {
  std::string text;
  JsonWriter json(text);
  const auto column = [&](std::string_view name, const auto& write_cell) {
    json.key(name).begin_array();
    for (const TokenLogprobs& position : positions) write_cell(position);
    json.end_array();
  };
  const auto spelling = [&](const Logprob& entry) { return spell(tokenizer_.bytes(entry.token)); };

  json.begin_object();
  column("tokens", [&](const TokenLogprobs& at) { json.value(spelling(at.chosen)); });
  column("token_logprobs", [&](const TokenLogprobs& at) { json.value(at.chosen.value); });
  // The chosen token is always listed.
  column("top_logprobs", [&](const TokenLogprobs& at) {
    if (std::isnan(at.chosen.value)) {
      json.null();
      return;
    }
    json.begin_object();
    for (const Logprob& other : at.likeliest) json.field(spelling(other), other.value);
    if (std::ranges::count(at.likeliest, at.chosen.token, &Logprob::token) == 0)
      json.field(spelling(at.chosen), at.chosen.value);
    json.end_object();
  });
  column("text_offset", [&](const TokenLogprobs& at) {
    json.value(characters_);
    characters_ += std::ranges::count_if(tokenizer_.bytes(at.chosen.token),
                                         [](char byte) { return !is_continuation(byte); });
  });
  json.end_object();
  return text;
}

}  // namespace baton::api
