// oneDNN may order its sums by the number of rows and threads. Here it always gets the same number
// of rows, and one thread.
#include <omp.h>

#include <algorithm>
#include <dnnl.hpp>
#include <map>
#include <tuple>
#include <vector>

#include "worker/kernels/cpu/panel.h"

namespace canvass::cpu {
namespace {

class FixedProduct {
 public:
  FixedProduct(bool integers, int64_t depth, int64_t stride) : padded_(kAmxRows * stride) {
    using Type = dnnl::memory::data_type;
    using Format = dnnl::memory::format_tag;
    const int64_t per_word = integers ? 4 : 2;
    const int64_t inputs = depth * per_word;
    const dnnl::memory::desc x({kAmxRows, inputs}, integers ? Type::u8 : Type::bf16,
                               dnnl::memory::dims{stride * per_word, 1});
    const dnnl::memory::desc weights({inputs, kMaxPanelColumns}, integers ? Type::s8 : Type::bf16,
                                     integers ? Format::BA16a64b4a : Format::BA16a64b2a);
    const dnnl::memory::desc sums({kAmxRows, kMaxPanelColumns}, integers ? Type::s32 : Type::f32,
                                  Format::ab);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    const dnnl::matmul::primitive_desc description(engine_, x, weights, sums, attributes);
    product_ = dnnl::matmul(description);
    omp_set_num_threads(threads);
    arguments_ = {{DNNL_ARG_SRC, {x, engine_, nullptr}},
                  {DNNL_ARG_WEIGHTS, {weights, engine_, nullptr}},
                  {DNNL_ARG_DST, {sums, engine_, nullptr}},
                  {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine_}}};
  }

  void Run(const PanelProduct& p) {
    arguments_[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<Word*>(p.weights));
    for (int64_t first = 0; first < p.rows; first += kAmxRows) {
      Word* x = const_cast<Word*>(p.x) + first * p.stride;
      if (p.rows - first < kAmxRows) {
        std::copy_n(x, (p.rows - first) * p.stride, padded_.data());
        x = padded_.data();
      }
      arguments_[DNNL_ARG_SRC].set_data_handle(x);
      arguments_[DNNL_ARG_DST].set_data_handle(p.sums + first * kMaxPanelColumns);
      product_.execute(stream_, arguments_);
    }
    stream_.wait();
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::matmul product_;
  std::unordered_map<int, dnnl::memory> arguments_;
  std::vector<Word> padded_;
};

}  // namespace

void SumPanelWithAmx(const PanelProduct& product) {
  thread_local std::map<std::tuple<bool, int64_t, int64_t>, FixedProduct> products;
  const bool integers = IsInteger(product.arithmetic);
  products
      .try_emplace({integers, product.depth, product.stride}, integers, product.depth,
                   product.stride)
      .first->second.Run(product);
}

}  // namespace canvass::cpu
