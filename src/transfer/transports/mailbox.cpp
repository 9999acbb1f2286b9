#include "transports/mailbox.h"

#include <array>
#include <cstring>

#include <sys/socket.h>
#include <sys/un.h>

#include "wire/secret.h"

namespace baton::kv {
namespace {

Descriptor open_socket() {
  return {socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"};
}

std::string token_of(const Link& link, AttemptId id) {
  return link.derive_key("token " + std::to_string(id.serial));
}

sockaddr_un abstract_address(const Link& link, AttemptId id) {
  const std::string name = link.derive_key("mailbox " + std::to_string(id.serial));
  sockaddr_un address{.sun_family = AF_UNIX};
  ("baton-kv/" + name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

// A datagram with room for exactly one descriptor. The kernel closes any more that come.
struct Letter {
  explicit Letter(std::string& token) : text{token.data(), token.size()} {}

  iovec text;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &text,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Mailbox::Mailbox(const Link& link, AttemptId id)
    : socket_(open_socket()), token_(token_of(link, id)) {
  const sockaddr_un address = abstract_address(link, id);
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_system_error("cannot open a socket for shared memory");
  }
}

bool Mailbox::post(const Link& link, AttemptId id, int file) {
  sockaddr_un address = abstract_address(link, id);
  std::string token = token_of(link, id);
  Letter letter(token);
  letter.header.msg_name = &address;
  letter.header.msg_namelen = sizeof address;
  cmsghdr* rights = CMSG_FIRSTHDR(&letter.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  return sendmsg(open_socket().get(), &letter.header, MSG_NOSIGNAL) >= 0;
}

std::optional<Descriptor> Mailbox::collect() const {
  while (true) {
    std::string text(token_.size(), '\0');
    Letter letter(text);
    if (recvmsg(socket_.get(), &letter.header, MSG_CMSG_CLOEXEC) < 0) return std::nullopt;
    const cmsghdr* rights = CMSG_FIRSTHDR(&letter.header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) continue;
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    Descriptor file(number, "recvmsg");
    if (same_signature(text, token_)) return file;
  }
}

}  // namespace baton::kv
