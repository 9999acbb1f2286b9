#include "thinking_scale.h"

#include <algorithm>
#include <array>

#include "probes.h"
#include "reply/detect_syntax.h"

namespace baton::chat {
namespace {

struct Level {
  std::string_view name;
  std::optional<std::int64_t> budget;  // about what it allows; the highest ones have no limit
};

constexpr auto kLevels = std::to_array<Level>(
    {{"minimal", 512}, {"low", 2048}, {"medium", 8192}, {"high"}, {"xhigh"}, {"max"}});
constexpr std::size_t kLow = 1;
constexpr std::size_t kMedium = 2;
constexpr std::size_t kHigh = 3;
constexpr auto kWordsForOff = std::to_array<std::string_view>({"none", "no_think", "off"});
constexpr std::string_view kUnknownWord = "zeffort";

std::optional<std::size_t> place_of(std::optional<std::string_view> effort) {
  const auto* const found = std::ranges::find(kLevels, effort.value_or(""), &Level::name);
  return found == kLevels.end() ? std::nullopt : std::optional(found - kLevels.begin());
}

std::string_view effort_for(std::int64_t budget) {
  return std::ranges::find_if(
             kLevels,
             [&](const Level& level) { return budget <= level.budget.value_or(INT64_MAX); })
      ->name;
}

std::string render_with(const Probe& probe, std::optional<std::string_view> effort,
                        std::optional<bool> thinks) {
  return probe.render(
      {.messages = {Probe::question()}, .reasoning_effort = effort, .enable_thinking = thinks});
}

}  // namespace

ThinkingScale::ThinkingScale(const PromptFormat& format) {
  const Probe probe(format, /*with_tool=*/false);
  const std::string plain = render_with(probe, {}, true);
  follows_flags_ = plain != render_with(probe, {}, false);
  reads_budget_ = format.mentions("thinking_budget");
  find_levels(format);

  const std::string unknown = render_with(probe, kUnknownWord, false);
  for (const std::string_view word : kWordsForOff) {
    const std::string text = render_with(probe, word, false);
    if (off_ || text.empty() || text == unknown || unknown.contains(kUnknownWord)) continue;
    off_ = word;
    is_off_by_default_ = text == plain;
  }
}

void ThinkingScale::find_levels(const PromptFormat& format) {
  const Probe probe(format, /*with_tool=*/false);
  const std::string unknown = render_with(probe, kUnknownWord, true);
  refuses_other_words_ = unknown.empty();
  // A template that prints any word does not say which of them its model knows.
  if (unknown.contains(kUnknownWord)) {
    if (writes_harmony(format)) levels_ = {kLow, kMedium, kHigh};
    return;
  }
  std::vector<std::size_t> named_defaults;
  for (std::size_t place = 0; const Level& level : kLevels) {
    const std::string text = render_with(probe, level.name, true);
    const bool is_named = format.mentions(fmt::format("'{}'", level.name)) ||
                          format.mentions(fmt::format("\"{}\"", level.name));
    if (!text.empty() && text != unknown) levels_.push_back(place);
    if (!text.empty() && text == unknown && is_named) named_defaults.push_back(place);
    ++place;
  }
  if (levels_.empty() || refuses_other_words_) return;
  // An unknown word gives the template's default, which is a level too. If it has no name, it is
  // taken to be below the known levels when those are all high or above, and otherwise to be high.
  has_lower_default_ = named_defaults.empty() && levels_.front() >= kHigh;
  if (named_defaults.empty() && !has_lower_default_) named_defaults = {kHigh};
  std::ranges::copy(named_defaults, std::back_inserter(levels_));
  std::ranges::sort(levels_);
}

// Of two that are as near, the one on the side of `high` wins.
std::string_view ThinkingScale::nearest_level(std::string_view effort) const {
  const auto wanted = place_of(effort);
  if (!wanted || levels_.empty() || (has_lower_default_ && *wanted < levels_.front()))
    return effort;
  const auto distance = [&](std::size_t place) {
    return std::pair(std::max(place, *wanted) - std::min(place, *wanted),
                     (place > *wanted) == (*wanted > kHigh));
  };
  return kLevels.at(std::ranges::min(levels_, {}, distance)).name;
}

std::optional<std::string_view> ThinkingScale::choose_effort(const Conversation& conversation,
                                                             std::optional<std::string_view> asked,
                                                             std::optional<bool> thinks) const {
  if (levels_.empty() && !off_) return asked;
  if (thinks == false && off_) return off_;
  const bool says_off = asked == "none" || (!asked && thinks == false);
  if (says_off && (!follows_flags_ || thinks == true)) return nearest_level(kLevels.front().name);
  if (asked == "none") return refuses_other_words_ ? std::nullopt : asked;
  if (asked) return nearest_level(*asked);
  if (thinks != true) return std::nullopt;
  if (conversation.thinking_budget) return nearest_level(effort_for(*conversation.thinking_budget));
  return is_off_by_default_ ? std::optional(nearest_level("medium")) : std::nullopt;
}

void ThinkingScale::fit(Conversation& conversation) const {
  constexpr std::string_view kEffort = "reasoning_effort";
  const auto asked = conversation.reasoning_effort ? conversation.reasoning_effort
                                                   : conversation.argument(kEffort).string();
  if (asked == "none" && !conversation.enable_thinking) {
    conversation.enable_thinking = false;
    conversation.has_new_thinking = true;
  }
  const auto thinks =
      conversation.flag_argument() ? conversation.flag_argument() : conversation.enable_thinking;
  if (const auto effort = choose_effort(conversation, asked, thinks); effort != asked) {
    conversation.reasoning_effort = effort;
    std::erase_if(conversation.template_arguments,
                  [&](const Json::Member& argument) { return argument.first == kEffort; });
    conversation.has_new_thinking = true;
  }
  std::optional<std::int64_t>& budget = conversation.thinking_budget;
  if (!budget && place_of(asked)) budget = kLevels.at(*place_of(asked)).budget;
  if (thinks == false) budget = 0;
  if (!reads_budget_ || conversation.argument("thinking_budget").is_set()) budget.reset();
  const bool has_one_flag = conversation.argument("enable_thinking").boolean().has_value() !=
                            conversation.argument("thinking").boolean().has_value();
  if (budget || (has_one_flag && follows_flags_)) conversation.has_new_thinking = true;
}

}  // namespace baton::chat
