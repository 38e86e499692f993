// Fuzzes the rewriting of schemas. llguidance's own part is contained by its process.
#include "worker/grammar/schema.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  canvass::PrepareSchema({bytes, size}, /*max_items=*/1000).IgnoreError();
  return 0;
}
