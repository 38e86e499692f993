#include "worker/grammar/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace canvass {
namespace {

// One byte, with room for a file descriptor beside it.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> rights{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = rights.data(),
                 .msg_controllen = rights.size()};
};

}  // namespace

bool SendSocket(int control, int socket) {
  Envelope envelope;
  cmsghdr& header = *CMSG_FIRSTHDR(&envelope.message);
  header.cmsg_len = CMSG_LEN(sizeof(int));
  header.cmsg_level = SOL_SOCKET;
  header.cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(&header), &socket, sizeof(int));
  return sendmsg(control, &envelope.message, MSG_NOSIGNAL) == 1;
}

Descriptor ReceiveSocket(int control) {
  Envelope envelope;
  int socket = -1;
  if (recvmsg(control, &envelope.message, 0) == 1 && envelope.message.msg_controllen > 0)
    std::memcpy(&socket, CMSG_DATA(CMSG_FIRSTHDR(&envelope.message)), sizeof(int));
  return Descriptor(socket);
}

}  // namespace canvass
