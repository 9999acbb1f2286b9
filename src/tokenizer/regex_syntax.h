#pragma once

#include <string>
#include <string_view>

namespace baton::tokenizer {

// Rewrites a regex from the dialect of tokenizer.json (Oniguruma's) for PCRE2. Classes become
// explicit ranges, since PCRE2 has Unicode tables of another version, and no `&&`. Throws on what
// the two would read differently.
std::string to_pcre2_syntax(std::string_view regex);

}  // namespace baton::tokenizer
