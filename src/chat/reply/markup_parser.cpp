// Reasoning between two markers, and then content with calls in it.

#include "reply/call_reader.h"

namespace baton::chat {
namespace {

using Opening = ReplyPlan::Opening;

class MarkupParser final : public ReplyParser {
 public:
  MarkupParser(const Markup& markup, const ReplyPlan& plan, Reply& reply)
      : ReplyParser(markup, plan, reply), reasoning_(markup.reasoning) {
    if (plan.reads_calls) openers_ = {markup.calls.section_open, markup.calls.call_open};
    if (plan.opening == Opening::either) state_ = &MarkupParser::read_opening;
    if (plan.opening == Opening::reasoning) enter_after_marker(&MarkupParser::read_reasoning);
  }

  bool is_in_reasoning() const override { return state_ == &MarkupParser::read_reasoning; }

 private:
  using State = bool (MarkupParser::*)();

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
    return found->empty() ? enter(&MarkupParser::read_answer_start)
                          : enter_after_marker(&MarkupParser::read_reasoning);
  }

  bool read_reasoning() {
    const std::string_view call = parsing().markup.calls.ends_reasoning ? openers_.first : "";
    const auto found = scanner_.until({reasoning_.close, call}, text_);
    parts_.add_text(PartKind::reasoning, std::exchange(text_, {}), true);
    if (found.value_or("").empty()) return false;
    if (found == call) scanner_.unread(call);
    return enter_after_marker(&MarkupParser::read_answer_start);
  }

  bool read_answer_start() {
    if (!parsing().plan.reads_calls || !parsing().markup.calls.needs_no_marker) {
      return enter(&MarkupParser::read_content);
    }
    const auto found = scanner_.next({"{"}, text_);
    if (!found) return false;
    parts_.add_text(PartKind::content, std::exchange(text_, {}), true);
    return found->empty() ? enter(&MarkupParser::read_content) : begin_calls(*found);
  }

  bool read_content() {
    const auto found = scanner_.until({openers_.first, openers_.second}, text_);
    parts_.add_text(PartKind::content, std::exchange(text_, {}), parsing().plan.reads_calls);
    return !found.value_or("").empty() && begin_calls(*found);
  }

  bool begin_calls(std::string_view marker) {
    scanner_.unread(marker);
    calls_.emplace(parsing());
    return enter(&MarkupParser::read_calls);
  }

  bool read_calls() {
    return calls_->has_left() ? enter(&MarkupParser::read_content) : calls_->step();
  }

  Scanner& scanner_ = parsing().scanner;
  PartWriter& parts_ = parsing().parts;
  const ReasoningSyntax& reasoning_;
  std::pair<std::string_view, std::string_view> openers_;  // of a section, and of a call
  State state_ = &MarkupParser::read_answer_start;
  std::string text_;
  std::optional<CallReader> calls_;
};

}  // namespace

std::unique_ptr<ReplyParser> make_markup_parser(const Markup& markup, const ReplyPlan& plan,
                                                Reply& reply) {
  return std::make_unique<MarkupParser>(markup, plan, reply);
}

}  // namespace baton::chat
