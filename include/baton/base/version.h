#pragma once

#include <string_view>

namespace baton {

std::string_view version();

}  // namespace baton
