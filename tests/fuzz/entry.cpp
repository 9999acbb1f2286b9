#include "fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  try {
    baton::fuzz::consume({bytes, size});
  } catch (const baton::Failure&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
