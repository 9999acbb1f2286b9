#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "baton/base/error.h"

namespace baton::jinja {

// A failure whose message is complete. Code that knows no line throws Failure, and the nearest
// code that does turns it into this, which the levels above it leave alone.
class TemplateError : public std::runtime_error {
 public:
  explicit TemplateError(const std::string& message) : std::runtime_error(message) {}
  TemplateError(int line, std::string_view message)
      : std::runtime_error(fmt::format("line {}: {}", line, message)) {}
};

template <class Work>
auto at_line(int line, Work work) {
  try {
    return work();
  } catch (const Failure& failure) {
    throw TemplateError(line, failure.what());
  }
}

}  // namespace baton::jinja
