#include "common/net/tcp_listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <list>

#include "common/base/resources.h"
#include "common/base/time.h"

namespace canvass {
namespace {

struct SilentConnection {
  Descriptor socket;
  Clock::time_point until = Clock::now() + std::chrono::seconds(5);
};

// It takes only a few at a time, so that each has a chance to speak before it is pushed out.
// Returns false if the process is out of descriptors or memory.
bool AcceptSome(int listening, std::list<SilentConnection>& silent) {
  for (int i = 0; i < 16; ++i) {
    Descriptor socket(accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket.get() < 0) return errno == EAGAIN || errno == ECONNABORTED;
    const int yes = 1;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
    silent.push_back({std::move(socket)});
  }
  return true;
}

// Hands on those that have spoken, and closes those that have gone, are too old or are too many.
// `events` begins with one for each.
void PassOn(const std::vector<pollfd>& events, size_t capacity,
            const std::function<void(Descriptor)>& take, std::list<SilentConnection>& silent) {
  auto event = events.begin();
  for (auto one = silent.begin(); one != silent.end();) {
    const bool ready = event++->revents != 0;
    if (char first = 0; ready && recv(one->socket.get(), &first, 1, MSG_PEEK) > 0)
      take(std::move(one->socket));
    const bool over = ready || silent.size() > capacity || Clock::now() > one->until;
    one = over ? silent.erase(one) : std::next(one);
  }
}

}  // namespace

TcpListener::TcpListener(std::vector<Descriptor> sockets, std::function<void(Descriptor)> take)
    : sockets_(std::move(sockets)),
      take_(std::move(take)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {}

TcpListener::~TcpListener() { eventfd_write(stop_.get(), 1); }

void TcpListener::Run() {
  const size_t capacity = std::min(1024, RaiseFileLimit() / 8);
  std::list<SilentConnection> silent;  // Oldest first.
  for (bool accepting = true;;) {
    std::vector<pollfd> events;
    for (const SilentConnection& one : silent) events.push_back({one.socket.get(), POLLIN});
    for (const Descriptor& one : sockets_) events.push_back({accepting ? one.get() : -1, POLLIN});
    events.push_back({stop_.get(), POLLIN});
    poll(events.data(), events.size(), silent.empty() && accepting ? -1 : 200);
    if (events.back().revents != 0) return;

    auto event = events.begin() + std::ssize(silent);
    PassOn(events, capacity, take_, silent);
    accepting = true;
    for (const Descriptor& one : sockets_) {
      if (event++->revents != 0 && !AcceptSome(one.get(), silent)) accepting = false;
    }
  }
}

}  // namespace canvass
