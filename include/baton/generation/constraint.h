#pragma once

#include <string>

namespace baton::generation {

// What the output must match. The engine enforces it from the first token.
struct Constraint {
  enum class Kind { json_object, json_schema, regex, grammar, structural_tag };

  Kind kind = Kind::json_object;
  std::string text;   // JSON for a schema or a tag, and EBNF for a grammar
  std::string field;  // of the request that asked for it

  bool is_composed = false;  // we wrote this tag, and it covers the model's reasoning too
  bool is_optional = false;  // a worker that cannot enforce it may serve all the same
};

}  // namespace baton::generation
