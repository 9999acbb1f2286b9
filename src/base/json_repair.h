#pragma once

#include <string>
#include <string_view>

// Rewrites of what other programs write and simdjson 3.0 has no option to accept. They are tried
// only after a parse has failed.
namespace baton {

// Half a surrogate pair, which JavaScript leaves when it cuts a string, becomes U+FFFD. An integer
// past 64 bits, such as the model_max_length of most tokenizer configs, becomes a real.
std::string repair_json(std::string_view text);

// Python writes these into some models' config files. They become null.
std::string without_infinity_and_nan(std::string_view text);

}  // namespace baton
