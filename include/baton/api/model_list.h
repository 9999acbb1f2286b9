#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace baton::api {

struct ModelCard {
  std::string name;
  std::optional<std::string> parent;  // for an adapter
  std::optional<std::size_t> context_tokens;
};

std::string write_model(const ModelCard& card, std::int64_t created);
std::string write_model_list(std::span<const ModelCard> cards, std::int64_t created);

}  // namespace baton::api
