#pragma once

#include <string>
#include <string_view>

#include "baton/tokenizer/tokenizer.h"

#include "support/temp_dir.h"

namespace baton::tokenizer {

// A temporary folder to load a tokenizer from.
class ModelFolder {
 public:
  const ModelFolder& write(std::string_view name, std::string_view content) const {
    folder_.write(std::string(name), content);
    return *this;
  }

  Result<Tokenizer> load() const { return Tokenizer::load(folder_.path()); }

 private:
  test::TempDir folder_;
};

inline Result<Tokenizer> load_json(std::string_view json) {
  return ModelFolder().write("tokenizer.json", json).load();
}

}  // namespace baton::tokenizer
