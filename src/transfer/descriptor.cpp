#include "descriptor.h"

#include <cerrno>
#include <system_error>

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "baton/transfer/error.h"

namespace baton::kv {

void throw_system_error(const std::string& action) {
  throw TransferError(action + ": " + std::generic_category().message(errno));
}

Descriptor::Descriptor(int number, const char* action) : number_(number) {
  if (number < 0) throw_system_error(action);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Signal::Signal() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd") {}

void Signal::raise() const {
  eventfd_write(event_.get(), 1);
}

void Signal::clear() const {
  eventfd_t count = 0;
  eventfd_read(event_.get(), &count);
}

bool Signal::wait(std::chrono::milliseconds limit) const {
  pollfd watched{event_.get(), POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(limit.count())) > 0;
}

}  // namespace baton::kv
