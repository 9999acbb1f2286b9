#include "mend_calls.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "baton/base/arena.h"
#include "baton/base/budget.h"
#include "baton/base/text.h"

namespace baton::chat {
namespace {

constexpr std::size_t kUnanswered = SIZE_MAX;

bool is_nine_characters(std::string_view id) {
  return id.size() == 9 &&
         std::ranges::all_of(id, [](unsigned char byte) { return std::isalnum(byte) != 0; });
}

std::optional<std::uint32_t> own_number(std::string_view id, std::string_view name) {
  const std::size_t colon = id.rfind(':');
  if (colon == std::string_view::npos || !id.substr(0, colon).ends_with(name)) return std::nullopt;
  return parse_whole<std::uint32_t>(id.substr(colon + 1));
}

bool calls_a_tool_twice(const Message& message) {
  if (message.tool_calls.size() < 2) return false;
  std::set<std::string_view> names;
  return std::ranges::any_of(message.tool_calls,
                             [&](const ToolCall& call) { return !names.insert(call.name).second; });
}

class CallMender {
 public:
  CallMender(Conversation& conversation, const TemplateHabits& habits)
      : conversation_(conversation),
        habits_(habits),
        old_(std::exchange(conversation.messages, {})),
        results_(old_.size()),
        is_moved_(old_.size()) {}

  void mend() && {
    pair_results();
    mended_.reserve(old_.size());
    for (std::size_t index = 0; index < old_.size(); ++index) {
      if (is_moved_[index]) continue;
      if (!old_[index].tool_calls.empty()) {
        add_calls(index);
        continue;
      }
      Message& message = mended_.emplace_back(std::move(old_[index]));
      if (message.role != "tool") continue;
      const auto renamed = new_ids_.find(message.tool_call_id.value_or(""));
      if (renamed != new_ids_.end()) message.tool_call_id = renamed->second;
      if (!habits_.takes_stray_results) turn_into_question(message, conversation_);
    }
  }

 private:
  struct Place {
    std::size_t message;
    std::size_t call;
  };

  // A result belongs to the last call with its id. With none, it takes the next unanswered call of
  // the message that it follows.
  void pair_results() {
    using Open = std::pair<const std::string_view, Place>;
    std::multimap<std::string_view, Place, std::less<>, ArenaAllocator<Open>> open;
    Place next{kUnanswered, 0};
    for (std::size_t index = 0; index < old_.size(); ++index) {
      const Message& message = old_[index];
      Budget::spend(4 + 8 * message.tool_calls.size());
      if (message.role != "tool") {
        if (habits_.takes_stray_results) open.clear();
        next = {index, 0};
        results_[index].resize(message.tool_calls.size(), kUnanswered);
        for (const ToolCall& call : message.tool_calls) open.erase(call.id.value_or(""));
        for (std::size_t call = 0; const ToolCall& each : message.tool_calls)
          open.emplace(each.id.value_or(""), Place{index, call++});
        continue;
      }
      std::optional<Place> place;
      const std::string_view id = message.tool_call_id.value_or("");
      if (const auto found = open.lower_bound(id); found != open.end() && found->first == id) {
        place = found->second;
        open.erase(found);
      } else if (next.message != kUnanswered && id.empty()) {
        const ArenaVector<std::size_t>& results = results_[next.message];
        while (next.call < results.size() && results[next.call] != kUnanswered) ++next.call;
        if (next.call < results.size()) place = next;
      }
      if (!place || results_[place->message][place->call] != kUnanswered) continue;
      results_[place->message][place->call] = index;
      is_moved_[index] = moves_results_;
      if (place->message != next.message) conversation_.is_mended = true;
    }
  }

  void mend_id(ToolCall& call) {
    const std::size_t number = calls_so_far_++;
    const std::string_view id = call.id.value_or("");
    if (const auto own = habits_.numbers_calls ? own_number(id, call.name) : std::nullopt) {
      calls_so_far_ = std::max<std::size_t>(calls_so_far_, *own + std::size_t{1});
      return;
    }
    if (!habits_.numbers_calls && (habits_.takes_any_call_id || is_nine_characters(id))) return;
    call.id =
        conversation_.keep(habits_.numbers_calls ? fmt::format("functions.{}:{}", call.name, number)
                                                 : fmt::format("call{:05}", number % 100'000));
    new_ids_[id] = *call.id;
    conversation_.is_mended = true;
  }

  void add_calls(std::size_t index) {
    Message& message = old_[index];
    ArenaVector<std::size_t>& results = results_[index];
    // The calls of the last message are the model's own to go on from.
    const bool needs_all_results =
        (!habits_.takes_unanswered_calls && index + 1 < old_.size()) ||
        (!habits_.takes_some_results && std::ranges::min(results) != kUnanswered);
    for (std::size_t call = 0; call < results.size(); ++call) {
      ToolCall& each = message.tool_calls[call];
      mend_id(each);
      if (results[call] == kUnanswered && needs_all_results) {
        missing_.push_back({.role = "tool", .text_parts = {"The call gave no result."}});
        results[call] = old_.size() + missing_.size() - 1;
        conversation_.is_mended = true;
      }
      if (results[call] == kUnanswered || !each.id) continue;
      if (std::exchange(result_at(results[call]).tool_call_id, each.id) != each.id)
        conversation_.is_mended = true;
    }
    if (!moves_results_) return mended_.push_back(std::move(message));
    if (!habits_.takes_several_calls && results.size() > 1) return add_one_by_one(message, results);

    std::erase(results, kUnanswered);
    if (!needs_order(message)) std::ranges::sort(results);
    if (!std::ranges::is_sorted(results)) conversation_.is_mended = true;
    mended_.push_back(std::move(message));
    for (const std::size_t result : results) mended_.push_back(std::move(result_at(result)));
  }

  void add_one_by_one(Message& message, std::span<const std::size_t> results) {
    conversation_.is_mended = true;
    const std::vector<ToolCall> calls = std::exchange(message.tool_calls, {});
    for (std::size_t call = 0; call < calls.size(); ++call) {
      mended_.push_back(std::exchange(message, {.role = "assistant"}));
      mended_.back().tool_calls = {calls[call]};
      if (results[call] != kUnanswered) mended_.push_back(std::move(result_at(results[call])));
    }
  }

  // Whether the template can tell only by their order which call each result is for.
  bool needs_order(const Message& message) const {
    return !habits_.reads_result_ids &&
           (!habits_.prints_result_names || calls_a_tool_twice(message));
  }

  Message& result_at(std::size_t index) {
    return index < old_.size() ? old_[index] : missing_[index - old_.size()];
  }

  Conversation& conversation_;
  const TemplateHabits& habits_;
  std::vector<Message> old_;
  // Otherwise the template takes them wherever they stand.
  const bool moves_results_ =
      !habits_.takes_stray_results ||
      std::ranges::any_of(old_, [this](const Message& each) { return needs_order(each); }) ||
      !habits_.takes_several_calls || !habits_.takes_unanswered_calls ||
      !habits_.takes_some_results;
  std::vector<Message>& mended_ = conversation_.messages;
  std::vector<Message> missing_;                   // results that we have made up
  ArenaVector<ArenaVector<std::size_t>> results_;  // by message and call
  std::vector<bool> is_moved_;                     // by message
  std::map<std::string_view, std::string_view> new_ids_;
  std::size_t calls_so_far_ = 0;
};

}  // namespace

void mend_calls(Conversation& conversation, const TemplateHabits& habits) {
  const auto is_about_tools = [](const Message& message) {
    return message.role == "tool" || !message.tool_calls.empty();
  };
  if (std::ranges::any_of(conversation.messages, is_about_tools))
    CallMender(conversation, habits).mend();
}

}  // namespace baton::chat
