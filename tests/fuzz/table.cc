// Fuzzes the readers of CSV and JSON Lines. The size of the input picks the options.
#include <sys/mman.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "learn/batch/results.h"
#include "learn/cases/rows.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  using namespace canvass;
  const Descriptor file(memfd_create("table", 0));
  WriteAll(file.get(), {bytes, size});
  InputOptions options{.path = absl::StrCat("/proc/self/fd/", file.get()),
                       .encoding = std::array{"", "", "", "utf-16", "gbk"}[size % 5],
                       .quoting = static_cast<Quoting>(size % 3),
                       .question_ids = {"team"}};
  if (size % 2 == 1) options.state_columns = {"text"};
  const auto reader = RowReader::Open(options);
  if (!reader.ok()) return 0;
  const ResultTable table({}, (*reader)->id_name(), ',');
  while (std::optional<InputRow> row = (*reader)->Next()) {
    const RowResult result{*std::move(row), absl::InvalidArgumentError("refused")};
    table.Format(result);
    FormatJsonResult(result);
  }
  return 0;
}
