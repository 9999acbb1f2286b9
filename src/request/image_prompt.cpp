#include "image_prompt.h"

#include <fmt/ranges.h>

namespace baton::request {

std::optional<engines::ImagePrompt> place_images(std::vector<api::InlineImage> images,
                                                 std::span<const TokenId> ids, TokenId placeholder,
                                                 std::string_view tenant, engines::Job& job) {
  if (std::ranges::count(ids, placeholder) != std::ssize(images)) return std::nullopt;
  engines::ImagePrompt prompt{{ids.begin(), ids.end()}};
  auto next = ids.begin();
  for (api::InlineImage& image : images) {
    next = std::find(next, ids.end(), placeholder);
    std::string label = engines::image_label(image.digest, job.cache_salt);
    // Each tenant has its own shapes, since a rotated photo would teach others a wrong one.
    const std::string shape = fmt::format("{} {} {}", image.width, image.height, tenant);
    prompt.images.push_back({static_cast<std::size_t>(next++ - ids.begin()),
                             std::hash<std::string>()(shape), engines::routing_id_of(label)});
    job.images.push_back({std::move(label), std::move(image.url), std::move(image.field)});
  }
  return prompt;
}

void name_refused_images(const engines::Job& job, Error& error) {
  constexpr std::size_t kMostNamed = 16;
  if (job.images.empty() || error.kind != ErrorKind::invalid || error.code != "invalid_image")
    return;
  std::vector<std::string_view> fields;
  for (const engines::Image& image :
       std::span(job.images).last(std::min(job.images.size(), kMostNamed)))
    fields.emplace_back(image.field);
  error.param = fields.back();
  const std::string heading = fmt::format(
      "{}'{}' is a broken image; ", job.images.size() > fields.size() ? "an earlier part or " : "",
      fmt::join(fields, "' or '"));
  error.message.insert(0, heading);
  error.quotation_at += heading.size();
}

}  // namespace baton::request
