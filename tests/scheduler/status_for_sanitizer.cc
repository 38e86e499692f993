// Abseil comes prebuilt, so ThreadSanitizer does not see the atomic count that lets threads share a
// Status, and takes the last owner's release for a race. This definition overrides the library's.
#include "absl/status/status.h"

void absl::status_internal::StatusRep::Unref() const {
  if (ref_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
}
