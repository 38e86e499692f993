#include "worker/kernels/cpu/int8_matrix.h"

#include <map>
#include <numeric>

#include "worker/kernels/cpu/onednn.h"
#include "worker/kernels/cpu/parallel.h"

namespace canvass::cpu {
namespace {

constexpr int kActivationOffset = 128;  // The instructions take unsigned activations.

}  // namespace

bool HasInt8Products() {
  return HasIsa(dnnl::cpu_isa::avx512_core_vnni) || HasIsa(dnnl::cpu_isa::avx2_vnni);
}

void Int8Rows::Assign(Numbers x, int64_t rows, int64_t width) {
  bytes.resize(std::max<size_t>(bytes.size(), rows * width));
  scales.resize(rows);
  ForEachRow(rows, width, [&](int64_t row) {
    scales[row] = QuantizeRow(x + row * width, width, 127, kActivationOffset, &bytes[row * width]);
  });
}

struct Int8Matrix::Packed {
  struct Product {
    int64_t rows = 0;
    dnnl::matmul primitive;
    memory x, y;
  };

  static memory::desc Floats(int64_t rows, int64_t columns) {
    return {{rows, columns}, Type::f32, Format::ab};
  }

  // y = sums * scales + offsets. Given the rows' scales too, oneDNN may fall back on reference
  // code.
  dnnl::matmul::primitive_desc Describe(int64_t rows, const memory::desc& layout) const {
    dnnl::primitive_attr attributes;
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 1 << 1);

    return {Engine(),
            memory::desc({rows, inputs}, Type::u8, Format::ab),
            layout,
            Floats(1, outputs),
            Floats(rows, outputs),
            attributes};
  }

  int64_t outputs, inputs;
  memory scales{{{outputs}, Type::f32, Format::a}, Engine()};
  memory offsets{Floats(1, outputs), Engine()};  // They take kActivationOffset out again.
  memory weights;
};

Int8Matrix::Int8Matrix(Numbers weights, int64_t outputs, int64_t inputs)
    : packed_(new Packed{outputs, inputs}) {
  SizeProductCacheForOneMoreMatrix();
  const auto bytes = std::make_unique_for_overwrite<int8_t[]>(outputs * inputs);
  auto* scales = static_cast<float*>(packed_->scales.get_data_handle());
  auto* offsets = static_cast<float*>(packed_->offsets.get_data_handle());
  const int most = HasInt8Products() ? 127 : 63;
  ForEachRow(outputs, inputs, [&](int64_t output) {
    int8_t* row = &bytes[output * inputs];
    scales[output] =
        QuantizeRow(weights + output * inputs, inputs, most, 0, reinterpret_cast<uint8_t*>(row)) /
        static_cast<float>(RotatedBlock(inputs));
    offsets[output] = -kActivationOffset * scales[output] *
                      static_cast<float>(std::accumulate(row, row + inputs, 0));
  });
  const memory::desc any({inputs, outputs}, Type::s8, Format::any);
  packed_->weights = memory(packed_->Describe(kTypicalRows, any).weights_desc(), Engine());
  memory plain({{inputs, outputs}, Type::s8, Format::ba}, Engine(), bytes.get());
  dnnl::reorder(plain, packed_->weights).execute(Stream(), plain, packed_->weights);
  Stream().wait();
}

Int8Matrix::~Int8Matrix() = default;

void Int8Matrix::Multiply(Int8Rows& x, float* y) {
  const int64_t rows = std::ssize(x.scales);
  thread_local std::map<std::pair<int64_t, int64_t>, Packed::Product> latest;
  Packed::Product& product = latest[{packed_->outputs, packed_->inputs}];
  if (product.rows != rows) {
    const auto description = packed_->Describe(rows, packed_->weights.get_desc());
    product = {rows, dnnl::matmul(description), memory(description.src_desc(), Engine(), nullptr),

               memory(description.dst_desc(), Engine(), nullptr)};
  }
  product.x.set_data_handle(x.bytes.data());

  product.y.set_data_handle(y);
  product.primitive.execute(Stream(), {{DNNL_ARG_SRC, product.x},
                                       {DNNL_ARG_WEIGHTS, packed_->weights},
                                       {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, packed_->scales},
                                       {DNNL_ARG_BIAS, packed_->offsets},

                                       {DNNL_ARG_DST, product.y}});
  Stream().wait();
  const int64_t width = packed_->outputs;
  ForEachRow(rows, width, [&](int64_t row) { ScaleRow(y + row * width, width, x.scales[row]); });
}

}  // namespace canvass::cpu
