#pragma once

#include <span>

#include "baton/jinja/template.h"

namespace baton::chat {

// The variable in which Kimi's tokenizer code hands its template the tools, as TypeScript.
inline constexpr std::string_view kTypescriptToolsVariable = "tools_ts_str";

// Adds what that code does: `tools` with all keys sorted, and their declarations. Like that code,
// it adds no declarations if any schema has no TypeScript form, and the template then writes JSON.
void add_kimi_tool_variables(std::span<const Json> tools, jinja::Origin origin,
                             jinja::Variables& variables);

}  // namespace baton::chat
