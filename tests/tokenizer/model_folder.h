#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "baton/tokenizer/tokenizer.h"

namespace baton::tokenizer {

// A temporary folder to load a tokenizer from.
class ModelFolder {
 public:
  ModelFolder() { std::filesystem::create_directory(path_); }
  ModelFolder(const ModelFolder&) = delete;
  ModelFolder& operator=(const ModelFolder&) = delete;
  ~ModelFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const ModelFolder& write(std::string_view name, std::string_view content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return *this;
  }

  Result<Tokenizer> load() const { return Tokenizer::load(path_); }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("baton-" + random_id());
};

inline Result<Tokenizer> load_json(std::string_view json) {
  return ModelFolder().write("tokenizer.json", json).load();
}

}  // namespace baton::tokenizer
