// How a worker and `canvass-grammar` talk.
#pragma once

#include "common/base/file.h"

namespace canvass {

// What one generation's process may use before it is ended. The times are processor time, so that
// a busy machine refuses no schema that an idle one takes.
inline constexpr int kMaxCompileMs = 600;
inline constexpr int kMaxMaskMs = 200;
inline constexpr int kMaxGrammarMiB = 192;

// Hands `socket` to the process at the other end of `control`.
bool SendSocket(int control, int socket);
// Blocks. Gives -1 once the other end has closed.
Descriptor ReceiveSocket(int control);

}  // namespace canvass
