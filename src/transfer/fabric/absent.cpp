// Stands for this folder in a build that has not found libfabric's headers.

#include "transports/transport.h"

namespace baton::kv {

std::unique_ptr<Transport> make_fabric_transport(End&) {
  return nullptr;
}

}  // namespace baton::kv
