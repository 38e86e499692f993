// Measures the best that prepacked oneDNN products reach on this machine, for a moment and over a
// second, and prints it as JSON.
//
//   matmul-limit f32|bf16|int8
//
// It calls oneDNN itself, so that the limit does not depend on the code that it is a limit for.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <dnnl.hpp>
#include <iostream>
#include <string>

namespace {

using dnnl::memory;
using Type = memory::data_type;

struct Times {
  double best;  // A shared machine is at its best only now and then.
  double mean;
};

// The seconds that a product takes, over at least 20 runs and `seconds`.
Times Time(Type type, int64_t rows, int64_t inputs, int64_t outputs, double seconds = 0) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const dnnl::matmul::primitive_desc description(
      engine,
      memory::desc({rows, inputs}, type == Type::s8 ? Type::u8 : type, memory::format_tag::ab),
      memory::desc({inputs, outputs}, type, memory::format_tag::any),
      memory::desc({rows, outputs}, Type::f32, memory::format_tag::ab));
  const auto filled = [&](const memory::desc& shape) {
    memory array(shape, engine);
    std::memset(array.get_data_handle(), 0x3c, shape.get_size());  // About 0.01 in either type.
    return array;
  };
  const std::unordered_map<int, memory> arguments = {
      {DNNL_ARG_SRC, filled(description.src_desc())},
      {DNNL_ARG_WEIGHTS, filled(description.weights_desc())},
      {DNNL_ARG_DST, filled(description.dst_desc())}};
  const dnnl::matmul product(description);
  std::chrono::duration<double> best = std::chrono::hours(1);
  std::chrono::duration<double> total{};
  int runs = 0;
  for (; runs < 20 || total.count() < seconds; ++runs) {
    const auto start = std::chrono::steady_clock::now();
    product.execute(stream, arguments);
    stream.wait();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken);
    total += taken;
  }
  return {best.count(), total.count() / runs};
}

void Report(Type type) {
  double rate = 0;
  std::array<int, 3> quickest{};
  for (const auto& [inputs, outputs] : {std::pair{1024, 2048}, {1024, 6144}, {3072, 1024}}) {
    for (const int rows : {128, 512}) {
      const double own = 2.0 * rows * inputs * outputs / Time(type, rows, inputs, outputs).best;
      if (own > rate) quickest = {rows, inputs, outputs};
      rate = std::max(rate, own);
    }
  }
  const auto [rows, inputs, outputs] = quickest;
  const double sustained =
      2.0 * rows * inputs * outputs / Time(type, rows, inputs, outputs, 1).mean;
  // One row against more weights than any cache holds takes as long as reading them.
  constexpr int64_t kSide = 12288;
  const auto bytes = static_cast<double>(kSide * kSide * memory::data_type_size(type));
  const double bandwidth = bytes / Time(type, 1, kSide, kSide).best;
  const dnnl::version_t& version = *dnnl::version();
  std::cout << R"({"dtype": ")"
            << (type == Type::f32  ? "f32"
                : type == Type::s8 ? "int8"
                                   : "bf16")
            << R"(", "operations_per_second": )" << rate << R"(, "sustained_per_second": )"
            << sustained << R"(, "bytes_per_second": )" << bandwidth << R"(, "onednn": ")"
            << version.major << '.' << version.minor << '.' << version.patch << "\"}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  // Without bf16 instructions a CPU computes bf16 products in f32, so that rate is the limit.
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  const bool native = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
  const std::string name = argc > 1 ? argv[1] : "f32";
  Report(name == "int8" ? Type::s8 : name == "bf16" && native ? Type::bf16 : Type::f32);
} catch (const std::exception& error) {
  std::cerr << "matmul-limit: " << error.what() << '\n';
  return 1;
}
