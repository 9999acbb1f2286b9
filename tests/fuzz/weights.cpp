// A safetensors file.

#include "fuzzer.h"
#include "support/temp_dir.h"
#include "worker/llama/safetensors.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  static const test::TempDir folder;
  folder.write("model.safetensors", input);
  for (const auto& [name, tensor] : worker::llama::list_tensors(folder.path())) {
    require(tensor.offset <= input.size() && tensor.bytes <= input.size() - tensor.offset,
            "a tensor lies in its file");
    tensor.read();
  }
}

}  // namespace baton::fuzz
