#include "early_exit.h"

#include <algorithm>

namespace baton::jinja {
namespace {

bool is_variable(const Expression* expression, std::optional<Symbol> symbol) {
  const auto* variable = expression->as<Variable>();
  return variable != nullptr && variable->symbol == symbol;
}

// A variable that is neither the item nor `loop`.
bool is_other_variable(const Expression* expression, const For& loop) {
  return expression->as<Variable>() != nullptr && !is_variable(expression, loop.loop) &&
         !is_variable(expression, loop.target->as<Variable>()->symbol);
}

// Such as Qwen's `(messages|length - 1) - loop.index0`, which fails in every pass or in none,
// short of an overflow that Python would not have either.
bool only_computes_an_index(const Expression* expression, const For& loop, int levels_left = 4) {
  if (const auto* sum = expression->as<Binary>()) {
    return levels_left > 0 && (sum->apply == add || sum->apply == subtract) &&
           only_computes_an_index(sum->left, loop, levels_left - 1) &&
           only_computes_an_index(sum->right, loop, levels_left - 1);
  }
  if (const auto* attribute = expression->as<Attribute>()) {
    const std::string_view name = attribute->name.text();
    return is_variable(attribute->object, loop.loop) && (name == "index" || name == "index0");
  }
  if (const auto* filter = expression->as<Filter>()) {
    return filter->builtin->name == "length" && filter->arguments.empty() &&
           is_other_variable(filter->subject, loop);
  }
  return expression->as<Literal>() != nullptr || is_other_variable(expression, loop);
}

// The `ns` of `ns.found` or `not ns.found`. Null for any other expression.
const Expression* owner_of(const Expression* flag) {
  if (const auto* negation = flag->as<Unary>()) flag = negation->operand;
  const auto* attribute = flag->as<Attribute>();
  return attribute != nullptr ? attribute->object : nullptr;
}

std::optional<EarlyExit> test_of(const If& choice) {
  const auto& [condition, body] = choice.branches[0];
  if (body.empty()) return EarlyExit{condition, true};
  if (choice.branches.size() > 1 || !choice.otherwise.empty()) return std::nullopt;
  // Nothing after `flag and` is evaluated while the flag is false.
  const Expression* first = condition;
  while (const auto* both = first->as<ShortCircuit>()) {
    if (both->stops_at) return std::nullopt;
    first = both->left;
  }
  return EarlyExit{first, false};
}

}  // namespace

std::optional<EarlyExit> find_early_exit(const For& loop) {
  // The search is made each time that the loop is run, so it must be short.
  constexpr std::size_t kMostStatements = 3;
  if (loop.body.empty() || loop.body.size() > kMostStatements || loop.condition != nullptr ||
      loop.target->as<Variable>() == nullptr)
    return std::nullopt;
  const auto* choice = std::get_if<If>(&loop.body.back()->node);
  const std::optional<EarlyExit> test = choice != nullptr ? test_of(*choice) : std::nullopt;
  const Expression* owner = test ? owner_of(test->flag) : nullptr;
  if (owner == nullptr || !is_other_variable(owner, loop)) return std::nullopt;

  const auto sets_an_index = [&](const Statement* statement) {
    const auto* set = std::get_if<Set>(&statement->node);
    return set != nullptr && is_other_variable(set->target, loop) &&
           !is_variable(set->target, owner->as<Variable>()->symbol) &&
           only_computes_an_index(set->value, loop);
  };
  return std::all_of(loop.body.begin(), loop.body.end() - 1, sets_an_index) ? test : std::nullopt;
}

}  // namespace baton::jinja
