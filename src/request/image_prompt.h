#pragma once

#include "baton/api/images.h"
#include "baton/engines/images.h"
#include "baton/engines/job.h"

namespace baton::request {

// Ties each image to its placeholder in `ids`, and gives the images to `job`, whose salt is set.
// Nothing if the template has not written one placeholder for each.
std::optional<engines::ImagePrompt> place_images(std::vector<api::InlineImage> images,
                                                 std::span<const TokenId> ids, TokenId placeholder,
                                                 std::string_view tenant, engines::Job& job);

// An engine's refusal of an image does not say which. This names those that it may be.
void name_refused_images(const engines::Job& job, Error& error);

}  // namespace baton::request
