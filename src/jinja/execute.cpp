#include "access.h"
#include "early_exit.h"
#include "instance.h"
#include "interpreter.h"
#include "loop.h"
#include "printing.h"
#include "template_error.h"

namespace baton::jinja {
namespace {

bool is_plain_string(const Value& value) {
  return value.is_string() && !value.is_markup();
}

}  // namespace

Rendered Interpreter::render(const Program& program, const Variables& variables, const std::tm& now,
                             bool changes_kept_lists, std::size_t expected_bytes, Resume* resume) {
  Interpreter interpreter(program, variables, now);
  interpreter.changes_kept_lists_ = changes_kept_lists;
  interpreter.output_.reserve(expected_bytes);
  if (const auto messages = program.symbols.find("messages");
      resume != nullptr && messages != program.symbols.end()) {
    interpreter.resumer_ = std::make_unique<Resumer>(
        *resume, interpreter.scopes_.get(messages->second), interpreter.output_);
  }
  interpreter.execute(program.body);
  return std::move(interpreter.output_).finish();
}

Interpreter::Interpreter(const Program& program, const Variables& variables, const std::tm& now)
    : program_(program), globals_(now), scopes_(initial_values(variables)) {}

ArenaVector<Value> Interpreter::initial_values(const Variables& variables) {
  ArenaVector<Value> values;
  values.reserve(program_.names.size());
  for (const Value& name : program_.names) values.push_back(globals_.find(name.borrowed()));
  for (const auto& [name, value] : variables) {
    const auto entry = program_.symbols.find(name);
    if (entry != program_.symbols.end()) values[entry->second] = value.borrowed();
  }
  return values;
}

void Interpreter::execute(const Body& body) {
  for (const Statement* statement : body) {
    at_line(statement->line, [&] {
      const DepthGuard guard;
      std::visit([this](const auto& node) { execute(node); }, statement->node);
    });
    if (jump_ != Jump::none) return;
  }
}

// Most templates print `header + message.content + footer`, whose terms then need no copy.
bool Interpreter::peek_strings(const Expression* sum, StoredStrings& terms) const {
  const auto* binary = sum->as<Binary>();
  if (binary != nullptr && binary->apply == add) {
    const DepthGuard guard;
    if (!peek_strings(binary->left, terms)) return false;
    sum = binary->right;
  }
  const Value* term = peek(sum);
  if (term == nullptr || !is_plain_string(*term)) return false;
  terms.push_back(term);
  return true;
}

void Interpreter::execute(const Print& node) {
  if (StoredStrings terms; peek_strings(node.value, terms)) {
    for (const Value* term : terms) out_->append(*term);
    return;
  }
  const std::size_t first = pieces_.size();
  evaluate_in_pieces(node.value, first);
  if (jump_ == Jump::none) {
    for (const Value& piece : std::span(pieces_.data(), pieces_.size()).subspan(first))
      print(*out_, piece);
  }
  pieces_.resize(first);
}

// Leaves the value in `pieces_`, from `first` on. A sum of plain strings is left as its terms,
// which saves building that string.
void Interpreter::evaluate_in_pieces(const Expression* expression, std::size_t first) {
  const auto* sum = expression->as<Binary>();
  if (sum == nullptr || sum->apply != add) return pieces_.push_back(evaluate(expression));
  const DepthGuard guard;
  evaluate_in_pieces(sum->left, first);
  Value term = evaluate(sum->right);
  if (!is_plain_string(pieces_.back()) || !is_plain_string(term)) {
    Value total = pieces_[first];
    for (const Value& piece : std::span(pieces_.data(), pieces_.size()).subspan(first + 1))
      total = add(total, piece);
    pieces_.resize(first);
    term = at_line(expression->line, [&] { return add(total, term); });
  }
  pieces_.push_back(std::move(term));
}

void Interpreter::execute(const Set& node) {
  Value value = evaluate(node.value);
  if (jump_ == Jump::none) assign(*node.target, std::move(value));
}

void Interpreter::execute(const If& node) {
  for (const auto& [condition, body] : node.branches) {
    if (holds(condition)) return execute(body);
  }
  execute(node.otherwise);
}

void Interpreter::execute(const For& node) {
  run_loop(node, evaluate(node.iterable), scopes_.current(), 0);
}

void Interpreter::execute(const With& node) {
  // The values do not see each other.
  ArenaVector<Value> values;
  values.reserve(node.assignments.size());
  for (const Set& assignment : node.assignments) values.push_back(evaluate(assignment.value));
  const Scopes::Guard scope(scopes_);
  for (std::size_t index = 0; index < values.size(); ++index) {
    assign(*node.assignments[index].target, std::move(values[index]));
  }
  execute(node.body);
}

void Interpreter::run_loop(const For& node, const Value& iterable, Scopes::Id outer,
                           std::int64_t depth) {
  const auto accepts = [&](const Value& item) {
    const Scopes::Guard scope(scopes_, outer);
    assign(*node.target, item);
    return holds(node.condition);
  };
  const auto recurse = [&](const Value& inner) {
    return capture([&] { run_loop(node, inner, outer, depth + 1); });
  };
  Loop loop(iterable, depth, node.condition != nullptr ? Loop::Condition(accepts) : nullptr,
            node.is_recursive ? Loop::Recursion(recurse) : nullptr);

  const bool is_outermost = scopes_.current().index == 0;
  const auto skipped =
      resumer_ && is_outermost ? resumer_->begin_loop(node, iterable, scopes_) : std::nullopt;
  if (skipped) loop.skip(*skipped);

  // In Jinja, `else` runs unless some pass reached the end of the body.
  bool completed_a_pass = false;
  const std::optional<EarlyExit> exit = find_early_exit(node);
  while (std::optional<Value> item = loop.advance()) {
    Budget::spend(1);
    if (skipped) resumer_->begin_pass();
    const Scopes::Guard scope(scopes_, outer);
    assign(*node.target, std::move(*item));
    if (node.loop) scopes_.set(*node.loop, loop.variable());
    // Without this, a search for each message is quadratic.
    if (exit && completed_a_pass && holds(exit->flag) == exit->idle_when) return;
    execute(node.body);
    completed_a_pass = completed_a_pass || jump_ == Jump::none;
    if (std::exchange(jump_, Jump::none) == Jump::break_loop) break;
  }
  if (completed_a_pass) return;
  const Scopes::Guard scope(scopes_, outer);
  execute(node.otherwise);
}

void Interpreter::assign(const Expression& target, Value value) {
  if (const auto* variable = target.as<Variable>()) {
    scopes_.set(variable->symbol, std::move(value));
  } else if (const auto* attribute = target.as<Attribute>()) {
    const Value object = evaluate(attribute->object);
    if (!object.is(Kind::instance)) Instance::refuse_assignment();
    object.as_instance().assign(attribute->name.borrowed(), value);
  } else {
    const std::vector<const Expression*>& targets = target.as<SequenceLiteral>()->items;
    const Items items(value, targets.size());
    for (std::size_t index = 0; index < targets.size(); ++index) {
      assign(*targets[index], items.span()[index]);
    }
  }
}

}  // namespace baton::jinja
