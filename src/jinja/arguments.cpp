#include "arguments.h"

#include <algorithm>

#include "baton/base/text.h"

#include "operators.h"

namespace baton::jinja {

const Value& Parameter::value() const {
  if (value_ == nullptr) throw_invalid("the argument '{}' is missing", name_);
  return *value_;
}

const Value& Parameter::string() const {
  if (!value().is_string()) throw_invalid("'{}' must be str, not {}", name_, value_->type_name());
  return *value_;
}

std::int64_t Parameter::integer() const {
  if (!value().is_integer()) throw_invalid("'{}' must be int, not {}", name_, value_->type_name());
  return value_->as_integer();
}

Value Parameter::string_or(std::string_view fallback) const {
  return is_set() ? string() : Value::string(fallback);
}

bool Parameter::flag() const {
  return value_ != nullptr && is_true(*value_);
}

const Value* Arguments::keyword(std::string_view name) const {
  for (const Keyword& candidate : keywords) {
    if (candidate.name.text() == name) return &candidate.value;
  }
  return nullptr;
}

Arguments Arguments::after(std::size_t count) const {
  if (positional.size() < count) throw_invalid("too few arguments");
  const auto rest = std::span(positional).subspan(count);
  return {{rest.begin(), rest.end()}, keywords};
}

void Arguments::fill(std::span<Parameter> parameters) const {
  if (positional.size() > parameters.size()) throw_invalid("too many arguments");
  for (std::size_t index = 0; index < positional.size(); ++index) {
    parameters[index].value_ = &positional[index];
  }
  for (const auto& [name, value] : keywords) {
    const auto parameter = std::ranges::find(parameters, name.text(), &Parameter::name_);
    if (parameter == parameters.end() || parameter->value_ != nullptr) {
      throw_invalid("unexpected argument '{}'", excerpt(name.text()));
    }
    parameter->value_ = &value;
  }
}

}  // namespace baton::jinja
