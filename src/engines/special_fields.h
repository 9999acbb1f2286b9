#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// Whether older releases of an engine that honours the field would ignore it.
bool is_recent(std::string_view field);

// Why an engine's OpenAI route would not honour one of SpecialFields::names, if it would not.
std::optional<std::string> why_not_honoured(std::string_view field, bool is_chat,
                                            const Adapter& engine, Role role);

}  // namespace baton::engines
