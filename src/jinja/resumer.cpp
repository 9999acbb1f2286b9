#include "resumer.h"

#include <algorithm>
#include <ranges>

#include "containers.h"
#include "instance.h"
#include "value_digest.h"

namespace baton::jinja {
namespace {

// Enough for a role, or the name of a tool.
constexpr std::size_t kMaxKeptStringBytes = 256;

// Nothing for a value that is not worth keeping between requests.
std::optional<Checkpoint::Change> as_change(std::size_t attribute, const Value& value) {
  Checkpoint::Change change{attribute, value.kind()};
  if (value.is(Kind::none) || value.is_integer()) {
    change.integer = value.as_integer();
    return change;
  }
  if (!value.is_string() || value.is_markup() || value.text().size() > kMaxKeptStringBytes)
    return std::nullopt;
  if (value.text().empty()) return change;
  const Run run = value.whole_text().first_run(value.text());
  if (run.bytes.size() < value.text().size()) return std::nullopt;
  change.text = run.bytes;
  change.origin = run.origin;
  return change;
}

Value new_value(const Checkpoint::Change& change) {
  if (change.kind == Kind::string) return Value::string(change.text, change.origin);
  if (change.kind == Kind::integer) return Value::integer(change.integer);
  return change.kind == Kind::boolean ? Value::boolean(change.integer != 0) : Value::none();
}

}  // namespace

std::optional<std::size_t> Resumer::begin_loop(const For& loop, const Value& iterable,
                                               const Scopes& scopes) {
  const std::optional<std::int64_t> first = offset_in(messages_, iterable);
  if (!first || has_found_main_loop()) return std::nullopt;
  std::optional<LoopInputs> inputs = find_loop_inputs(loop, scopes, messages_, *first, digester_);
  if (!inputs || !inputs->prints) return std::nullopt;

  if (!stops_) find_stops();
  // The loop has a pass before each of these, and one for it.
  const std::int64_t end = *first + std::ssize(iterable.items());
  const std::span<const Stop> stops(
      std::ranges::upper_bound(*stops_, *first, {}, &Stop::message),
      std::ranges::lower_bound(*stops_, std::max(end, *first + 1), {}, &Stop::message));
  if (stops.empty()) return std::nullopt;

  const KeyedDigest context = digest_context(*inputs);
  inputs_ = std::move(*inputs);
  resume_.progress.reset();
  progress_ = {.key = key_of(stops.back(), context)};
  last_stop_ = stops.back().message;
  next_message_ = *first;
  for (const Stop& stop : stops | std::views::reverse) {
    const Checkpoint* checkpoint = resume_.find(key_of(stop, context));
    if (checkpoint == nullptr) continue;
    restore(*checkpoint);
    if (stop.message == last_stop_) progress_.reset();
    break;
  }
  return next_message_ - *first;
}

// An earlier loop may only check the messages, or print the instructions among them.
bool Resumer::has_found_main_loop() const {
  if (has_resumed_) return true;
  const std::optional<Progress>& progress = resume_.progress;
  return progress && !progress->marks.empty() &&
         progress->settled_bytes - progress->marks[0].offset > history_bytes_ / 4;
}

void Resumer::find_stops() {
  stops_.emplace();
  const std::size_t start = digester_.bytes();
  std::size_t stretch_start = start;
  for (std::int64_t index = 0; const Value& message : messages_.items()) {
    const std::size_t message_start = digester_.bytes();
    if (!add_value(digester_, message)) break;
    if (message_start - stretch_start >= resume_.stretch_bytes) {
      stops_->push_back({index, digester_.finish()});
      digester_.add(stops_->back().history);
      stretch_start = message_start;
    }
    ++index;
  }
  digester_.finish();
  history_bytes_ = digester_.bytes() - start;
}

KeyedDigest Resumer::digest_context(const LoopInputs& inputs) {
  digester_.add(resume_.salt);
  digester_.add(inputs.digest);
  digester_.add(output_.bytes());
  for (const ByteRange& range : output_.user_text()) {
    digester_.add(range.begin);
    digester_.add(range.end);
  }
  return digester_.finish();
}

KeyedDigest Resumer::key_of(const Stop& stop, const KeyedDigest& context) {
  digester_.add(context);
  digester_.add(stop.history);
  for (const std::int64_t bound : inputs_.bounds) digester_.add(std::min(bound, stop.message));
  return digester_.finish();
}

void Resumer::begin_pass() {
  const std::int64_t message = next_message_;
  if (progress_ && message == last_stop_) {
    progress_->settled_bytes = output_.bytes().size();
    resume_.progress = std::exchange(progress_, std::nullopt);
  } else if (auto checkpoint = progress_ ? take_checkpoint() : std::nullopt) {
    progress_->marks.push_back({output_.bytes().size(), std::move(*checkpoint)});
  }
  ++next_message_;
}

void Resumer::note_subscript(const Value& object, const Value& key) {
  const auto offset = progress_ ? offset_in(messages_, object) : std::nullopt;
  if (!offset) return;
  // Any other result depends on where the list ends.
  const bool is_item =
      key.is_integer() && key.as_integer() >= 0 && key.as_integer() < std::ssize(object.items());
  if (!is_item || *offset + key.as_integer() > last_stop_) progress_.reset();
}

std::optional<Checkpoint> Resumer::take_checkpoint() const {
  Budget::take_memory(2 * sizeof(Progress::Mark));
  Checkpoint checkpoint{.message = static_cast<std::size_t>(next_message_)};
  for (std::size_t index = 0; index < inputs_.fields.size(); ++index) {
    const auto& [owner, name, at_start] = inputs_.fields[index];
    const Value& value = *owner.as_instance().contents()->find(name);
    if (value.is_copy_of(at_start)) continue;
    std::optional<Checkpoint::Change> change = as_change(index, value);
    if (!change) return std::nullopt;
    Budget::charge_copy(sizeof *change + change->text.size());
    checkpoint.changes.push_back(std::move(*change));
  }
  return checkpoint;
}

void Resumer::restore(const Checkpoint& checkpoint) {
  has_resumed_ = true;
  next_message_ = static_cast<std::int64_t>(checkpoint.message);
  output_.clear();
  for (const Checkpoint::Change& change : checkpoint.changes) {
    const LoopInputs::Field& field = inputs_.fields.at(change.attribute);
    field.owner.as_instance().assign(field.name, new_value(change));
  }
}

}  // namespace baton::jinja
