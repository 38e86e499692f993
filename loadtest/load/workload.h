// The requests that the load generator sends.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"

namespace canvass {

// One kind of request. Lengths are in common words, which most tokenizers read as a token each.
struct LoadShape {
  std::string name;
  int state = 200;
  int questions = 4;
  int words = 10;   // Of each question.
  int options = 0;  // 0 for yes/no questions.
  int states = 0;   // How many different states there are; 0 for a new one each time.
  int weight = 1;
};

// Reads text such as "state=300,questions=8,weight=3".
absl::StatusOr<LoadShape> ParseLoadShape(const std::string& text);

// Thread-safe.
class Workload {
 public:
  struct Item {
    size_t shape;
    v1::AnswerRequest request;
  };

  // Every request starts as a copy of `base`.
  Workload(std::vector<LoadShape> shapes, const v1::AnswerRequest& base, uint64_t seed);

  // The same for the same seed and number.
  Item Make(uint64_t number) const;

 private:
  std::vector<LoadShape> shapes_;
  std::vector<v1::AnswerRequest> templates_;  // Each shape's questions.
  uint64_t seed_;
};

}  // namespace canvass
