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

// The name up to the end of its first number, without the punctuation in which file formats differ.
std::string family_of(std::string_view type) {
  constexpr std::string_view kDigits = "0123456789";
  std::string family;
  for (const unsigned char letter :
       type.substr(0, type.find_first_not_of(kDigits, type.find_first_of(kDigits)))) {
    if (std::isalnum(letter) != 0) family += static_cast<char>(std::tolower(letter));
  }
  return family;
}

// A variant's files often serve for its whole family, and an engine may load it under another name
// of that family: SGLang calls qwen4_moe qwen4_exp.
bool are_one_family(std::string_view first, std::string_view second) {
  const std::string one = family_of(first);
  const std::string other = family_of(second);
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
