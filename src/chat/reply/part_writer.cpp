#include "reply/part_writer.h"

#include "baton/base/working_set.h"

#include "reply/markup.h"

namespace baton::chat {
namespace {

std::string make_call_id(CallSyntax::Ids ids) {
  if (ids != CallSyntax::Ids::nine_characters) return "call_" + random_id().substr(0, 24);
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string id;
  for (std::uint64_t number = random_u64(); id.size() < 9; number /= kDigits.size()) {
    id += kDigits[number % kDigits.size()];
  }
  return id;
}

}  // namespace

void PartWriter::add_text(PartKind kind, std::string_view text, bool marker_may_follow) {
  std::string visible = without_framing(std::string(text));
  if (after_marker_) visible.erase(0, visible.find_first_not_of('\n'));
  if (visible.empty()) return;
  after_marker_ = false;
  const std::size_t end =
      marker_may_follow ? visible.find_last_not_of(kWhiteSpace) + 1 : visible.size();
  if (end > 0) append(kind, std::exchange(space_, {}).append(visible, 0, end));
  space_.append(visible, end);
  space_kind_ = kind;
}

void PartWriter::add_marker() {
  space_.clear();
  after_marker_ = true;
  end_part();
}

void PartWriter::release_space() {
  if (!space_.empty() && (part_is_open_ || parts_->empty())) append(space_kind_, space_);
}

void PartWriter::open_call(std::string name, std::string id, CallSyntax::Ids ids) {
  add_marker();
  parts_->push_back({.kind = PartKind::call,
                     .name = std::move(name),
                     .call_id = id.empty() ? make_call_id(ids) : std::move(id)});
}

void PartWriter::add_arguments(std::string_view text) {
  parts_->back().text += without_framing(std::string(text));
}

void PartWriter::close_call(bool cut_short) {
  ReplyPart& call = parts_->back();
  call.cut_short = cut_short;
  if (call.text.empty() && !cut_short) call.text = "{}";
  ++closed_calls_;
}

void PartWriter::append(PartKind kind, std::string_view text) {
  if (!std::exchange(part_is_open_, true) || parts_->back().kind != kind) parts_->push_back({kind});
  parts_->back().text += text;
  WorkingSet::note(*this, parts_->back());
  WorkingSet::note_ends(parts_->back().text);
}

}  // namespace baton::chat
