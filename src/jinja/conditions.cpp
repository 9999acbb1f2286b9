// A template tests several conditions for each message, such as `message.role == "user"`. They are
// decided here with no copy of their operands, and no Value for their result.

#include "containers.h"
#include "interpreter.h"
#include "template_error.h"

namespace baton::jinja {

const Value* Interpreter::peek(const Expression* expression) const {
  if (const auto* literal = expression->as<Literal>()) return &literal->value;
  if (const auto* variable = expression->as<Variable>()) return &scopes_.get(variable->symbol);
  if (const auto* attribute = expression->as<Attribute>(); attribute && !attribute->is_dict_method)
    return peek_entry(attribute->object, attribute->name);
  const auto* subscript = expression->as<Subscript>();
  const auto* key = subscript != nullptr ? subscript->key->as<Literal>() : nullptr;
  return key != nullptr ? peek_entry(subscript->object, key->value) : nullptr;
}

const Value* Interpreter::peek_entry(const Expression* object, const Value& key) const {
  const auto* variable = object->as<Variable>();
  if (variable == nullptr) return nullptr;
  const Value& dict = scopes_.get(variable->symbol);
  return dict.is(Kind::dict) ? dict.as_dict().find(key) : nullptr;
}

bool Interpreter::holds(const Expression* condition) {
  const std::optional<bool> answer = at_line(condition->line, [&]() -> std::optional<bool> {
    if (const auto* both = condition->as<ShortCircuit>()) {
      const DepthGuard guard;
      return holds(both->left) == both->stops_at ? both->stops_at : holds(both->right);
    }
    if (const auto* unary = condition->as<Unary>(); unary && unary->apply == logical_not) {
      const DepthGuard guard;
      return !holds(unary->operand);
    }
    const auto* comparison = condition->as<Comparison>();
    if (comparison == nullptr || comparison->rest.size() > 1) return std::nullopt;
    const auto& [relation, operand] = comparison->rest[0];
    const Value* left = peek(comparison->first);
    const Value* right = left != nullptr ? peek(operand) : nullptr;
    if (right == nullptr) return std::nullopt;
    const DepthGuard guard;
    return relation(*left, *right);
  });
  return answer ? *answer : is_true(evaluate(condition));
}

}  // namespace baton::jinja
