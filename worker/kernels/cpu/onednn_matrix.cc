#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <dnnl.hpp>
#include <map>
#include <tuple>

#include "worker/kernels/cpu/matrix.h"
#include "worker/kernels/cpu/onednn.h"

namespace canvass::cpu {
namespace {

class OneDnnMatrix final : public PackedMatrix {
 public:
  OneDnnMatrix(Numbers weights, int64_t outputs, int64_t inputs)
      : outputs_(outputs), inputs_(inputs), type_(weights.bf16 ? Type::bf16 : Type::f32) {
    const memory::desc any({inputs, outputs}, type_, Format::any);
    packed_ = memory(Describe(kTypicalRows, any).weights_desc(), Engine());
    memory plain({{inputs, outputs}, type_, Format::ba}, Engine(), weights.data);
    dnnl::reorder(plain, packed_).execute(Stream(), plain, packed_);
    Stream().wait();
  }

  void Multiply(Numbers x, int64_t rows, float* y) override {
    // The layers of a pass repeat a few shapes, so each shape remembers its latest product.
    thread_local std::map<std::tuple<int64_t, int64_t, Type>, Product> latest;
    Product& product = latest[{outputs_, inputs_, type_}];
    if (product.rows != rows) {
      const dnnl::matmul::primitive_desc description = Describe(rows, packed_.get_desc());
      product = {rows, dnnl::matmul(description), memory(description.src_desc(), Engine(), nullptr),
                 memory(description.dst_desc(), Engine(), nullptr)};
    }
    product.x.set_data_handle(x.data);
    product.y.set_data_handle(y);
    product.primitive.execute(
        Stream(),
        {{DNNL_ARG_SRC, product.x}, {DNNL_ARG_WEIGHTS, packed_}, {DNNL_ARG_DST, product.y}});
    Stream().wait();
  }

 private:
  struct Product {
    int64_t rows = 0;
    dnnl::matmul primitive;
    memory x, y;
  };

  dnnl::matmul::primitive_desc Describe(int64_t rows, const memory::desc& weights) const {
    return {Engine(), memory::desc({rows, inputs_}, type_, Format::ab), weights,
            memory::desc({rows, outputs_}, Type::f32, Format::ab)};
  }

  int64_t outputs_;
  int64_t inputs_;
  Type type_;
  memory packed_;
};

}  // namespace

bool HasBf16Products() { return HasIsa(dnnl::cpu_isa::avx512_core_bf16); }

std::unique_ptr<PackedMatrix> PackForOneDnn(Numbers weights, int64_t outputs, int64_t inputs) {
  SizeProductCacheForOneMoreMatrix();
  return std::make_unique<OneDnnMatrix>(weights, outputs, inputs);
}

}  // namespace canvass::cpu
