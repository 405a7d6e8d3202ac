#include "steps/gemm/staging.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"
#include "compute/gemm/gemm_operands.h"
#include "steps/epilogue.h"
#include "steps/image/float_image.h"

namespace fastlite::steps::gemm {
namespace {

bool repays_rounding(const ir::Op& op, const Geometry& geometry) {
  return op.input(1).constant && geometry.input_channels >= 16 * geometry.groups &&
         geometry.output_channels >= 16 * geometry.groups;
}

}  // namespace

Staging::Staging(const ir::Op& op, const Geometry& geometry, const Setup& setup, bool always_copies)
    : each_row_(geometry.quantizes_each_row),
      height_(geometry.y.inputs),
      width_(geometry.x.inputs),
      channels_(geometry.input_channels) {
  const ir::Tensor& input = op.input();
  const auto source_size = static_cast<int>(fastlite::element_size(input.type));
  if (is_hybrid(op)) {
    conversion_ = Conversion::kQuantize;
    rule_ = dynamic_rule(op, setup.rounding);
  } else if (is_8bit(input.type)) {
    const int lift = compute::kDotByteLift - (input.type == DType::kUInt8 ? 128 : 0);
    if (lift != 0) conversion_ = Conversion::kFlipSigns;
    zero_point_ = input.zero_point() + lift;
  } else if (setup.bfloat16 && compute::cpu().bfloat16_dot && repays_rounding(op, geometry)) {
    conversion_ = Conversion::kRound;
    operands_ = compute::Operands::kBFloat16;
  } else {
    operands_ = compute::Operands::kFloat;
  }
  pixel_bytes_ = channels_ * element_size();
  row_bytes_ = source_row_ = width_ * channels_ * source_size;
  copies_ = always_copies || conversion_ != Conversion::kNone || geometry.y.is_padded() || geometry.x.is_padded();
  if (!copies_) return;
  const Interval read = geometry.x.sources({0, geometry.x.outputs});
  const Interval columns{std::min<int64_t>(read.begin, 0), std::max(read.end, width_)};
  row_bytes_ = static_cast<ptrdiff_t>(byte_size(DType::kUInt8, {columns.size(), pixel_bytes_}));
  left_bytes_ = -columns.begin * pixel_bytes_;
}

size_t Staging::scratch_bytes(int64_t rows) const {
  return copies_ ? round_up(byte_size(DType::kUInt8, {rows, row_bytes_}) + kReadSlack, kAlignment) : 0;
}

compute::DynamicQuantization Staging::measure(const std::byte* image, ThreadPool& pool) const {
  return FloatImage{reinterpret_cast<const float*>(image), height_ * width_ * channels_}.measure(rule_, pool);
}

void Staging::convert(const std::byte* from, int64_t pixels, std::byte* to,
                      const compute::DynamicQuantization* quantization) const {
  const int64_t count = pixels * channels_;
  if (conversion_ == Conversion::kQuantize) {
    compute::quantize_dynamically(reinterpret_cast<const float*>(from), count, *quantization, to);
  } else if (conversion_ == Conversion::kFlipSigns) {
    compute::flip_signs(from, count, to);
  } else if (conversion_ == Conversion::kRound) {
    compute::round_to_bfloat16(reinterpret_cast<const float*>(from), count, to);
  } else {
    std::memcpy(to, from, pixels * pixel_bytes_);
  }
}

const std::byte* Staging::copy(const std::byte* image, Interval rows, std::byte* scratch,
                               compute::DynamicQuantization* quantization) const {
  const bool quantizes = conversion_ == Conversion::kQuantize;
  if (quantizes && each_row_) {
    compute::quantize_rows(reinterpret_cast<const float*>(image + rows.begin * source_row_), rows.size(), channels_,
                           rule_, quantization, scratch);
    return scratch;
  }
  const int zero = quantizes ? quantization->zero_point : zero_point_;
  const Interval inside{std::max<int64_t>(rows.begin, 0), std::min(rows.end, height_)};
  // Rows with no padding between them are converted as one.
  const int64_t run = row_bytes_ == width_ * pixel_bytes_ ? inside.size() : 1;
  std::byte* written = scratch;
  for (int64_t row = inside.begin; row < inside.end; row += run) {
    std::byte* to = scratch + (row - rows.begin) * row_bytes_ + left_bytes_;
    std::memset(written, zero, to - written);
    convert(image + row * source_row_, run * width_, to, quantization);
    written = to + run * width_ * pixel_bytes_;
  }
  std::memset(written, zero, scratch + rows.size() * row_bytes_ - written);
  return scratch + left_bytes_;
}

}  // namespace fastlite::steps::gemm
