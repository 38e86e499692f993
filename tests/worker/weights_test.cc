#include "worker/layers/weights.h"

#include <c10/util/accumulate.h>
#include <gtest/gtest.h>

#include <fstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

StoredTensor FilledTensor(int64_t rows, int64_t columns, float value) {
  const auto values = std::make_shared<std::vector<float>>(rows * columns, value);
  return {"F32",
          {rows, columns},
          {values, reinterpret_cast<const std::byte*>(values->data())},
          values->size() * sizeof(float)};
}

TEST(WeightsTest, AnUpdateFarBelowOneStepOfBf16IsKeptOnAverage) {
  StoredTensors tensors = {{"w", FilledTensor(300, 300, 1)}};
  tensors["w"].update =
      std::make_shared<LowRankUpdate>(FilledTensor(1, 300, 1), FilledTensor(300, 1, 1), 5e-4);
  Kernels kernels(c10::kCPU, c10::kBFloat16);
  const at::Tensor rounded =
      Weights(Checkpoint(tensors), kernels).View("w", {300, 300}).to(at::kBFloat16);
  EXPECT_NEAR(rounded.to(at::kDouble).mean().item<double>() - 1, 5e-4, 5e-5);
}

// A checkpoint of zeros in f32, whose numbers start `misalignment` bytes after a multiple of 8.
std::string ZerosFile(const std::map<std::string, std::vector<int64_t>>& shapes, int misalignment) {
  std::vector<std::string> entries;
  int64_t end = 0;
  for (const auto& [name, shape] : shapes) {
    const int64_t begin = std::exchange(end, end + 4 * c10::multiply_integers(shape));
    entries.push_back(
        absl::StrFormat(R"("%s": {"dtype": "F32", "shape": [%s], "data_offsets": [%d, %d]})", name,
                        absl::StrJoin(shape, ","), begin, end));
  }
  std::string header = "{" + absl::StrJoin(entries, ",") + "}";
  header.resize(header.size() / 8 * 8 + 8 + misalignment, ' ');
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + std::string(end, '\0');
}

int64_t ResidentKib(const std::string& mapped_path) {
  std::ifstream maps("/proc/self/smaps");
  const std::string path = std::filesystem::canonical(mapped_path);
  std::string line;
  while (std::getline(maps, line) && !line.ends_with(path)) continue;
  while (std::getline(maps, line) && !line.starts_with("Rss:")) continue;
  return std::stoll(line.substr(4));
}

// The system maps the pages around one that is touched, so small tensors bring in their neighbours.
TEST(WeightsTest, NoPageOfTheFileStaysInMemoryOnceItsTensorsAreCopied) {
  const std::map<std::string, std::vector<int64_t>> shapes = {{"a.bias", {1000}},
                                                              {"a.weight", {1000, 700}},
                                                              {"b.norm", {700}},
                                                              {"c.weight", {700, 1000}},
                                                              {"d.norm", {700}}};
  for (const int misalignment : {0, 1}) {
    ScratchFolder folder;
    const std::string path = folder.Write("model.safetensors", ZerosFile(shapes, misalignment));
    const StoredTensors tensors = MapSafetensors({{path}}).value();
    Kernels kernels(c10::kCPU, c10::kBFloat16);
    const Checkpoint checkpoint(tensors);
    const Weights weights(checkpoint, kernels);
    const auto first = weights.Projection("a", 1000, 700, /*bias=*/true);
    const auto second = weights.Inputs("c", 700, 1000, {0, 1000});
    for (const char* name : {"b.norm", "d.norm"}) {
      const at::Tensor norm = weights.Floats(name, {700});
      EXPECT_EQ(norm.sum().item<float>(), 0);
      EXPECT_EQ(ResidentKib(path), 0) << name << ", misaligned by " << misalignment;
    }
  }
}

}  // namespace
}  // namespace canvass
