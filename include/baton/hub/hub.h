#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "baton/base/error.h"

// Finds a model's files: in a folder, in our cache, or on the Hugging Face Hub.
namespace baton::hub {

// Where downloaded and converted models are kept.
std::filesystem::path cache_dir();

// Whether `text` has the form ORGANIZATION/NAME.
bool is_model_id(std::string_view text);
bool is_revision(std::string_view text);

struct ModelSource {
  std::string path;                     // what exists on disk, or else a model id
  std::optional<std::string> revision;  // with one, `path` is always an id; without, it means main
};

enum class Files { text, text_and_weights };

// Whether `locate` would contact nothing for a model's text files.
bool is_at_hand(const ModelSource& source);

// Where the files are, after downloading what is missing with a progress bar on stderr. Once they
// are cached, nothing is contacted.
Result<std::filesystem::path> locate(const ModelSource& source, Files files);

}  // namespace baton::hub
