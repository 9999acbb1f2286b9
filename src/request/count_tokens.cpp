#include "count_tokens.h"

#include <numeric>

#include "baton/api/prompts.h"

#include "image_prompt.h"

namespace baton::request {
namespace {

// Anthropic's own rule, for an image whose expansion no engine has shown us.
std::size_t estimate_tokens(const api::InlineImage& image) {
  constexpr std::uint64_t kPixelsPerToken = 750;
  constexpr std::uint64_t kMostTokens = 1600;
  return std::clamp<std::uint64_t>(std::uint64_t{image.width} * image.height / kPixelsPerToken, 1,
                                   kMostTokens);
}

std::size_t count_prompt(const JsonFields& body, const models::ServedModel& model,
                         const Caller& caller) {
  api::Input input =
      api::read_input(api::Protocol::messages, body, model.text, model.engine_route());
  const auto placeholder = model.text.image_placeholder();
  const bool can_place = placeholder && model.settings.mode != engines::Mode::passthrough;
  std::vector<api::InlineImage> images;
  if (!input.media_field.empty())
    images = api::read_inline_images(input, body, {model.settings.max_image_pixels, !can_place});
  std::vector<std::size_t> estimates;
  std::ranges::transform(images, std::back_inserter(estimates), estimate_tokens);

  input.conversation->shows_images = can_place && !images.empty();
  const std::string scope = api::cache_scope(body, caller.tenant.cache_name());
  const PromptIds ids = api::make_prompts(input, model.text, scope)[0].ids;
  engines::Job unsent;
  const auto prompt = input.conversation->shows_images
                          ? place_images(std::move(images), ids.to_vector(), *placeholder,
                                         caller.tenant.settings.name, unsent)
                          : std::nullopt;
  if (!prompt) return std::accumulate(estimates.begin(), estimates.end(), ids.size());

  const auto [expanded, unknown] = model.backend.shared->images.expand(*prompt);
  std::size_t tokens = expanded.size() - unknown.size();
  for (const std::size_t image : unknown) tokens += estimates[image];
  return tokens;
}

}  // namespace

std::string count_tokens(const JsonFields& body, const models::ServedModel& model,
                         const Caller& caller) {
  return fmt::format(R"({{"input_tokens":{}}})", count_prompt(body, model, caller));
}

}  // namespace baton::request
