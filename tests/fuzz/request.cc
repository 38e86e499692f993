// Fuzzes the readers of JSON requests, and the checks that follow them.
#include "scheduler/api/generate_json.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  using namespace canvass;
  IgnoredFields ignored;
  if (const auto request = ParseSystemOneRequest({bytes, size}, ignored); request.ok()) {
    ReadState(request->state()).IgnoreError();
    ReadQuestions(request->questions(), {}).IgnoreError();
    ReadOptions(request->options()).IgnoreError();
    FormatSystemOneResponse(*request, {}, ignored);
  }
  if (const auto request = ParseGenerateRequest({bytes, size}); request.ok())
    CheckGenerateRequest(*request).IgnoreError();
  return 0;
}
