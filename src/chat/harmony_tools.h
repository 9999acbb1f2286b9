#pragma once

#include <span>
#include <string>

#include "baton/base/json.h"

namespace baton::chat {

// The tools section of a Harmony developer message: JSON schemas as TypeScript declarations, with
// every quirk of the openai-harmony library, since the model was trained on its output.
std::string harmony_tools_section(std::span<const Json> tools);

}  // namespace baton::chat
