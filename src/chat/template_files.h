#pragma once

#include <filesystem>

#include "prompt_format.h"

namespace baton::chat {

struct PublishedTemplates {
  TemplateSources sources;
  std::filesystem::path file;  // of the standard one
};

// From the first of the places where `transformers` looks: those of a tokenizer, and then those of
// a processor. Throws a Failure that names a file which cannot be read.
std::optional<PublishedTemplates> find_templates(const std::filesystem::path& model_dir);

}  // namespace baton::chat
