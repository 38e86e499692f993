// How the results of a batch are written.
#pragma once

#include <string>

#include "learn/cases/rows.h"

namespace canvass {

// A row and what became of it.
struct RowResult {
  InputRow row;
  absl::StatusOr<v1::AnswerResponse> response;
};

// One line: a System One response or an "error", after the row's "id" and "line".
std::string FormatJsonResult(const RowResult& result);

// A table with one record for each row, all of which have the same questions.
class ResultTable {
 public:
  // With no `id_name`, rows are known by their line.
  ResultTable(const v1::AnswerRequest& asked, const std::string& id_name, char delimiter,
              bool calibrated = false);

  const std::string& header() const { return header_; }
  std::string Format(const RowResult& result) const;

 private:
  bool by_line_;
  char delimiter_;
  bool calibrated_;
  size_t answer_columns_ = 0;
  std::string header_;
};

}  // namespace canvass
