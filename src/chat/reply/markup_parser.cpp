// Reasoning between two markers, and then content with calls in it.
//
// A call's marker inside the reasoning or inside quoted code is mostly a mention or a draft. But
// models also forget to close either. So such calls are read on trial, and count only if they are
// whole, name declared tools, and end the output. Otherwise they are read again as text. Calls that
// end a thought which is then closed count too, unless the answer has calls of its own.

#include <algorithm>

#include "reply/call_reader.h"
#include "reply/prose.h"

namespace baton::chat {
namespace {

using Opening = ReplyPlan::Opening;

class MarkupParser final : public ReplyParser {
 public:
  MarkupParser(const Markup& markup, const ReplyPlan& plan, Reply& reply)
      : ReplyParser(markup, plan, reply), markup_(markup), reasoning_(markup.reasoning) {
    if (plan.reads_calls) openers_ = {markup.calls.section_open, markup.calls.call_open};
    if (plan.opening == Opening::reasoning) begin_reasoning();
    if (plan.opening != Opening::either) return;
    place_ = Place::between;
    scanner_.set_mark();
    enter(&MarkupParser::read_opening);
  }

  bool is_in_reasoning() const override { return place_ == Place::reasoning; }
  bool is_in_answer() const override { return place_ == Place::answer; }

 private:
  using State = bool (MarkupParser::*)();
  enum class Place { reasoning, between, answer };

  bool step() override { return (this->*state_)(); }

  bool enter(State state) {
    state_ = state;
    return true;
  }

  bool enter_after_marker(State state) {
    text_.clear();
    parts_.add_marker();
    return enter(state);
  }

  bool read_opening() {
    const auto found = scanner_.next({reasoning_.open}, text_);
    if (!found) return false;
    if (!found->empty()) {
      scanner_.drop_mark();
      return begin_reasoning();
    }
    text_.clear();
    scanner_.rewind();
    return begin_answer();
  }

  bool begin_reasoning() {
    place_ = Place::reasoning;
    return enter_after_marker(&MarkupParser::read_reasoning_start);
  }

  // Models repeat the marker that their prompt ends with.
  bool read_reasoning_start() {
    const auto found = scanner_.next({reasoning_.open}, text_);
    if (!found) return false;
    return found->empty() ? enter(&MarkupParser::read_reasoning)
                          : enter_after_marker(&MarkupParser::read_reasoning);
  }

  bool read_reasoning() {
    const auto found = scanner_.until({reasoning_.close, openers_.first, openers_.second}, text_);
    add_text();
    if (found.value_or("").empty()) return false;
    return found == reasoning_.close ? end_reasoning() : begin_trial(*found);
  }

  bool end_reasoning() {
    place_ = Place::between;
    prose_ = {};
    return enter_after_marker(&MarkupParser::read_padding);
  }

  // These newlines are the template's, so a stop string must not match them.
  bool read_padding() {
    const auto found = scanner_.take({"\n"});
    return found && (!found->empty() || begin_answer());
  }

  bool begin_answer() {
    place_ = Place::answer;
    if (on_answer) scanner_.edit_rest(on_answer);
    return enter(&MarkupParser::read_answer_start);
  }

  // Models also close their reasoning twice.
  bool read_answer_start() {
    const bool may_be_a_call = parsing().plan.reads_calls && markup_.calls.needs_no_marker;
    if (reasoning_.close.empty() && markup_.answer_open.empty() && !may_be_a_call)
      return enter(&MarkupParser::read_content);
    const auto found =
        scanner_.next({reasoning_.close, markup_.answer_open, may_be_a_call ? "{" : ""}, text_);
    if (!found) return false;
    if (found->empty()) return enter(&MarkupParser::read_content);
    if (found == reasoning_.close) return enter_after_marker(&MarkupParser::read_answer_start);
    if (found == markup_.answer_open) return enter_after_marker(&MarkupParser::read_content);
    add_text();
    return begin_calls(*found, false);
  }

  bool read_content() {
    // A special token is no mention, wherever it stands.
    const bool may_reason_again = !reasoning_.open.empty() && is_framing(reasoning_.open[0]);
    const std::string_view reopen = may_reason_again ? std::string_view(reasoning_.open) : "";
    const auto found =
        scanner_.until({openers_.first, openers_.second, reopen, markup_.answer_close}, text_);
    add_text();
    if (found == "" && !parsing().cut_short && parts_.closed_calls() == 0)
      add_calls(last_thoughts_calls_);
    if (found.value_or("").empty()) return false;
    if (found == reopen) return begin_reasoning();
    if (found == markup_.answer_close) return true;
    if (prose_.is_in_code() || scanner_.position() <= tried_until_) return begin_trial(*found);
    return begin_calls(*found, prose_.is_within_a_sentence());
  }

  void add_text() {
    const bool may_call = parsing().plan.reads_calls;
    if (may_call) prose_.add(text_);
    parts_.add_text(is_in_reasoning() ? PartKind::reasoning : PartKind::content,
                    std::exchange(text_, {}), may_call || is_in_reasoning());
  }

  bool begin_calls(std::string_view marker, bool only_declared) {
    scanner_.unread(marker);
    calls_.emplace(parsing(), only_declared);
    return enter(&MarkupParser::read_calls);
  }

  bool read_calls() {
    if (!calls_->has_left()) return calls_->step();
    if (!parsing().real_parts) return enter(&MarkupParser::read_content);
    // Nothing but white space may stand among them, and no value may have swallowed the close.
    const auto is_whole_call = [](const ReplyPart& part) {
      return part.kind == PartKind::call && !part.cut_short;
    };
    const bool are_calls =
        !trial_.parts.empty() && std::ranges::all_of(trial_.parts, is_whole_call) &&
        !(is_in_reasoning() && scanner_.taken_since_mark().contains(reasoning_.close));
    return are_calls ? enter(&MarkupParser::read_trial_end) : end_trial(false);
  }

  bool begin_trial(std::string_view marker) {
    // No text is tried twice, which keeps the cost linear.
    if (scanner_.position() <= tried_until_) {
      text_ = marker;
      return true;
    }
    begin_calls(marker, true);
    scanner_.set_mark();
    trial_.parts.clear();
    parsing().real_parts = std::exchange(parts_, PartWriter(trial_));
    return true;
  }

  bool read_trial_end() {
    const std::string_view close = is_in_reasoning() ? std::string_view(reasoning_.close) : "";
    const auto found = scanner_.next({close}, text_);
    if (!found) return false;
    if (found->empty()) return end_trial(scanner_.at_end() && !parsing().cut_short);
    if (prose_.is_within_a_sentence()) return true;
    parts_ = *std::exchange(parsing().real_parts, std::nullopt);
    scanner_.drop_mark();
    last_thoughts_calls_ = std::move(trial_.parts);
    return end_reasoning();
  }

  bool end_trial(bool are_calls) {
    parts_ = *std::exchange(parsing().real_parts, std::nullopt);
    text_.clear();
    if (are_calls) {
      add_calls(trial_.parts);
      return enter(&MarkupParser::read_content);
    }
    tried_until_ = scanner_.position();
    scanner_.rewind();
    return enter(is_in_reasoning() ? &MarkupParser::read_reasoning : &MarkupParser::read_content);
  }

  void add_calls(std::vector<ReplyPart>& calls) {
    for (ReplyPart& call : std::exchange(calls, {})) {
      parts_.open_call(std::move(call.name), std::move(call.call_id), markup_.calls.ids);
      parts_.add_arguments(call.text);
      parts_.close_call(false);
      if (has_reached_call_limit()) break;
    }
  }

  Scanner& scanner_ = parsing().scanner;
  PartWriter& parts_ = parsing().parts;
  const Markup& markup_;
  const ReasoningSyntax& reasoning_;
  std::pair<std::string_view, std::string_view> openers_;  // of a section, and of a call
  State state_ = &MarkupParser::read_answer_start;
  Place place_ = Place::answer;
  std::string text_;
  Prose prose_;
  std::optional<CallReader> calls_;
  Reply trial_;
  std::vector<ReplyPart> last_thoughts_calls_;
  std::size_t tried_until_ = 0;
};

}  // namespace

std::unique_ptr<ReplyParser> make_markup_parser(const Markup& markup, const ReplyPlan& plan,
                                                Reply& reply) {
  return std::make_unique<MarkupParser>(markup, plan, reply);
}

}  // namespace baton::chat
