// Linked into a test, this makes the library open the stand-in in place of CUDA and NCCL, and
// in front of libfabric.

#include <cstdlib>

namespace {

[[gnu::constructor]] void use_standin() {
  setenv("BATON_CUDA_LIBRARY", BATON_STANDIN, 1);
  setenv("BATON_NCCL_LIBRARY", BATON_STANDIN, 1);
  setenv("BATON_FABRIC_LIBRARY", BATON_STANDIN, 1);
}

}  // namespace
