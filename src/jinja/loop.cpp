#include "loop.h"

#include "access.h"
#include "instance.h"
#include "operators.h"

namespace baton::jinja {

// A template can store `loop` in a namespace, so its value may outlive the loop.
class Loop::Handle : public Instance {
 public:
  explicit Handle(Loop& loop) : loop_(&loop) {}

  void detach() { loop_ = nullptr; }

  Loop& loop() const {
    if (loop_ == nullptr) throw_invalid("'loop' is used after its loop has ended");
    return *loop_;
  }

  std::string_view type_name() const override { return "LoopContext"; }
  Value attribute(const Value& name) override { return loop().attribute(name); }

  Value call(const Arguments& arguments) override {
    if (!loop().recursion_) throw_invalid("only a loop that is marked recursive can be called");
    const auto [iterable] = arguments.bind("iterable");
    return loop().recursion_(iterable.value());
  }

 private:
  Loop* loop_;
};

Loop::Loop(const Value& iterable, std::int64_t depth, Condition condition, Recursion recursion)
    : candidates_(to_list(iterable)),
      depth_(depth),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)) {}

Loop::~Loop() {
  if (handle_) handle_->detach();
}

std::optional<Value> Loop::advance() {
  const Value* item = item_at(visited_++);
  if (item == nullptr) return std::nullopt;
  return candidates_.copy_of_part(*item);
}

Value Loop::variable() {
  if (!handle_) handle_ = make_in_arena<Handle>(*this);
  return Value(handle_);
}

const Value* Loop::item_at(std::size_t index) {
  const std::span<const Value> candidates = candidates_.items();
  if (!condition_) return index < candidates.size() ? &candidates[index] : nullptr;
  while (accepted_.size() <= index && examined_ < candidates.size()) {
    const Value& candidate = candidates[examined_++];
    if (condition_(candidate)) accepted_.add(candidate);
  }
  return index < accepted_.size() ? &accepted_.items()[index] : nullptr;
}

std::int64_t Loop::length() {
  item_at(candidates_.items().size());  // has the condition decide on every item
  return std::ssize(condition_ ? accepted_.items() : candidates_.items());
}

Value Loop::attribute(const Value& name) {
  const std::string_view word = name.text();
  const auto index = static_cast<std::int64_t>(visited_);
  if (word == "index0") return Value::integer(index - 1);
  if (word == "index") return Value::integer(index);
  if (word == "first") return Value::boolean(index == 1);
  if (word == "last") return Value::boolean(item_at(visited_) == nullptr);
  if (word == "length") return Value::integer(length());
  if (word == "revindex0") return Value::integer(length() - index);
  if (word == "revindex") return Value::integer(length() - index + 1);
  if (word == "depth0") return Value::integer(depth_);
  if (word == "depth") return Value::integer(depth_ + 1);
  if (word == "previtem" && index > 1) return *item_at(visited_ - 2);
  if (word == "nextitem" && item_at(visited_) != nullptr) return *item_at(visited_);
  if (word == "cycle" || word == "changed") {
    return make_function([handle = handle_, cycles = word == "cycle"](const Arguments& arguments) {
      return cycles ? handle->loop().cycle(arguments) : handle->loop().changed(arguments);
    });
  }
  return Value::missing(name);
}

Value Loop::cycle(const Arguments& arguments) const {
  if (arguments.positional.empty()) throw_invalid("loop.cycle needs items");
  return arguments.positional[(visited_ - 1) % arguments.positional.size()];
}

Value Loop::changed(const Arguments& arguments) {
  const Value previous = std::exchange(last_seen_, arguments.as_list());
  return Value::boolean(!equal(previous, last_seen_));
}

}  // namespace baton::jinja
