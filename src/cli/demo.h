#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace baton::cli {

struct DemoOptions {
  std::uint16_t port = 8000;
  std::optional<std::uint16_t> admin_port;  // by default the next one, or any that is free
  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  std::string engine = "llama";
  // A token takes as long as reading all the weights from memory, so fewer bytes are faster.
  std::string weights = "q8";
};

// Serves a model through a prefill worker with two ranks and a decode worker, each a process of
// its own, until a signal stops it. Throws a Failure.
void run_demo(const DemoOptions& options);

}  // namespace baton::cli
