// What `mpiexec` does for MPI processes as they start, so that rank 0 can start the others itself.
#pragma once

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common/base/file.h"

namespace canvass {

// Speaks version 1 of the Process Management Interface: a table of strings and a barrier, in lines
// of "key=value" words.
class PmiServer {
 public:
  // One socket for each rank. Serves them on a thread of its own.
  explicit PmiServer(std::vector<Descriptor> sockets);
  ~PmiServer();

 private:
  void Serve();
  void Answer(int socket, std::string_view line);

  std::vector<Descriptor> sockets_;
  std::map<std::string, std::string> table_;
  size_t at_barrier_ = 0;
  std::jthread thread_;
};

}  // namespace canvass
