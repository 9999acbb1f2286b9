#pragma once

#include <memory>

#include "baton/chat/reply_plan.h"

#include "reply/markup.h"
#include "reply/part_writer.h"
#include "reply/scanner.h"

namespace baton::chat {

// What the pieces of a parser share.
struct Parsing {
  const Markup& markup;
  const ReplyPlan& plan;
  PartWriter parts;
  Scanner scanner;
  bool cut_short = false;  // the output has ended, and not because the model was done
  // While calls may yet turn out to be a mention, `parts` writes elsewhere. This is the reply's
  // own.
  std::optional<PartWriter> real_parts;

  // Whether that is why nothing more is there.
  bool is_at_cut() const { return cut_short && scanner.at_end(); }
  // As Scanner::next, among markup. Half a marker at the cut is markup too.
  Scanner::Found next_marker(Scanner::Markers markers, std::string& space) {
    const Scanner::Found found = scanner.next(markers, space);
    if (found == "" && cut_short) scanner.skip_fragment(markers);
    return found;
  }
};

// Sorts a reply's text into its parts. It never fails: what is not markup is text.
class ReplyParser {
 public:
  ReplyParser(const Markup& markup, const ReplyPlan& plan, Reply& reply)
      : parsing_{markup, plan, PartWriter(reply)} {}
  virtual ~ReplyParser() = default;

  void feed(std::string_view text) {
    parsing_.scanner.feed(text);
    read_on();
  }

  void finish(bool cut_short) {
    parsing_.cut_short = cut_short;
    parsing_.scanner.close();
    read_on();
    parsing_.parts.release_space();
  }

  bool has_reached_call_limit() const {
    return parsing_.plan.ends_after_a_call && !parsing_.real_parts &&
           parsing_.parts.closed_calls() > 0;
  }
  virtual bool is_in_reasoning() const = 0;
  // Stop strings count only here.
  virtual bool is_in_answer() const = 0;

  // If set, it gets the text that was fed before the answer had begun, and belongs to the answer.
  std::function<void(std::string&)> on_answer;

 protected:
  Parsing& parsing() { return parsing_; }

 private:
  // Reads one thing. Returns false if that needs more text, or the output is used up.
  virtual bool step() = 0;

  void read_on() {
    while (!has_reached_call_limit() && step()) {
    }
  }

  Parsing parsing_;
};

std::unique_ptr<ReplyParser> make_markup_parser(const Markup& markup, const ReplyPlan& plan,
                                                Reply& reply);

Markup make_harmony_markup(const tokenizer::Tokenizer& tokenizer);
std::unique_ptr<ReplyParser> make_harmony_parser(const Markup& markup, const ReplyPlan& plan,
                                                 Reply& reply);

}  // namespace baton::chat
