#include "baton/engines/model_identity.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "baton/base/text.h"

namespace baton::engines {
namespace {

std::string without_spaces(std::string_view text) {
  std::string rest(text);
  std::erase(rest, ' ');
  return rest;
}

const std::string& sample_letters() {
  static const std::string letters = without_spaces(kVocabularySample);
  return letters;
}

// File formats differ in their punctuation: GGUF has qwen3moe for qwen3_moe.
std::string plain_type(std::string_view type) {
  std::string plain;
  for (const unsigned char letter : type) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

// A variant adds to its family's name, as in qwen3_moe, gemma3_text and deepseek_v32. Its files
// often serve for the whole family, and an engine may load it under the family's name.
bool are_one_family(std::string_view first, std::string_view second) {
  const std::string one = plain_type(first);
  const std::string other = plain_type(second);
  return !one.empty() && !other.empty() && (one.starts_with(other) || other.starts_with(one));
}

bool has_another_type(const ExpectedModel& ours, const ReportedModel& theirs) {
  if (ours.type.empty() || theirs.type.empty()) return false;
  return !are_one_family(ours.type, theirs.type) && !are_one_family(ours.text_type, theirs.type) &&
         std::ranges::find_first_of(ours.architectures, theirs.architectures) ==
             ours.architectures.end();
}

}  // namespace

void ExpectedModel::note_token(TokenId id, std::string_view bytes) {
  std::string piece = without_spaces(bytes);
  if (!piece.empty() && sample_letters().contains(piece)) pieces.emplace(id, std::move(piece));
}

bool ExpectedModel::is_spelled_by(const std::vector<TokenId>& ids) const {
  std::string text;
  for (const TokenId id : ids) {
    if (const auto piece = pieces.find(id); piece != pieces.end()) text += piece->second;
  }
  return text == sample_letters();
}

std::optional<std::string> find_difference(const ExpectedModel& ours, const ReportedModel& theirs) {
  if (has_another_type(ours, theirs)) {
    return fmt::format("its model type is {}, and the model's config.json says {}",
                       excerpt(theirs.type), ours.type);
  }
  if (!ours.pieces.empty() && !theirs.sample_ids.empty() && !ours.is_spelled_by(theirs.sample_ids))
    return "its ids for a sample text spell something else in the model's vocabulary";
  return std::nullopt;
}

}  // namespace baton::engines
