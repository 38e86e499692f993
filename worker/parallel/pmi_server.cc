#include "worker/parallel/pmi_server.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/digest.h"

namespace canvass {
namespace {

void Reply(int socket, std::string_view reply) {
  const std::string line = absl::StrCat("cmd=", reply, "\n");
  send(socket, line.data(), line.size(), MSG_NOSIGNAL);
}

}  // namespace

PmiServer::PmiServer(std::vector<Descriptor> sockets)
    : sockets_(std::move(sockets)),
      // All are on one machine. MPICH names its shared memory after the table.
      table_{{"PMI_process_mapping", absl::StrCat("(vector,(0,1,", sockets_.size(), "))")},
             {"name", RandomId()}},
      thread_([this] { Serve(); }) {}

PmiServer::~PmiServer() { shutdown(sockets_[0].get(), SHUT_RDWR); }

// Until a socket closes.
void PmiServer::Serve() {
  std::vector<pollfd> polled;
  polled.reserve(sockets_.size());
  for (const Descriptor& socket : sockets_) polled.push_back({socket.get(), POLLIN, 0});
  std::vector<std::string> lines(polled.size());
  while (true) {
    if (poll(polled.data(), polled.size(), -1) <= 0) continue;
    for (size_t i = 0; i < polled.size(); ++i) {
      if (polled[i].revents == 0) continue;
      std::array<char, 4096> bytes{};
      const ssize_t count = read(polled[i].fd, bytes.data(), bytes.size());
      if (count <= 0) return;
      // A rank sends one line and then waits for the reply.
      if (!lines[i].append(bytes.data(), count).ends_with('\n')) continue;
      Answer(polled[i].fd, std::exchange(lines[i], ""));
    }
  }
}

void PmiServer::Answer(int socket, std::string_view line) {
  std::map<std::string, std::string> request;
  for (const std::string_view word : absl::StrSplit(line, absl::ByAnyChar(" \n"))) {
    request.insert(
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  }
  const std::string& command = request["cmd"];
  if (command == "init") {
    Reply(socket, "response_to_init rc=0 pmi_version=1 pmi_subversion=1");
  } else if (command == "get_maxes") {
    Reply(socket, "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024");
  } else if (command == "get_appnum") {
    Reply(socket, "appnum rc=0 appnum=0");
  } else if (command == "get_my_kvsname") {
    Reply(socket, "my_kvsname rc=0 kvsname=" + table_["name"]);
  } else if (command == "put") {
    table_[request["key"]] = request["value"];
    Reply(socket, "put_result rc=0");
  } else if (command == "get") {
    const auto entry = table_.find(request["key"]);
    Reply(socket,
          entry == table_.end() ? "get_result rc=1" : "get_result rc=0 value=" + entry->second);
  } else if (command != "barrier_in") {
    Reply(socket, command + "_result rc=1");
  } else if (++at_barrier_ % sockets_.size() == 0) {
    for (const Descriptor& waiting : sockets_) Reply(waiting.get(), "barrier_out rc=0");
  }
}

}  // namespace canvass
