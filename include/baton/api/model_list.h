#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace baton::api {

struct ModelCard {
  std::string name;
  std::optional<std::string> parent;  // for an adapter
};

std::string write_model_list(std::span<const ModelCard> cards, std::int64_t created);

}  // namespace baton::api
