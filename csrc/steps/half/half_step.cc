#include "steps/half/half_step.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "base/buffer.h"
#include "compute/conversion/convert.h"
#include "ir/clamp.h"
#include "steps/cost.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::half {
namespace {

constexpr int64_t kBandPixels = 192;

compute::HalfEpilogue::Clamp half_clamp(FloatRange range) {
  const std::vector<Half> limits = to_halves(std::array{range.min, range.max});
  return {range != FloatRange{}, limits[0], limits[1]};
}

}  // namespace

std::vector<Half> to_halves(std::span<const float> values) {
  const Buffer padded(values.data(), values.size_bytes());
  std::vector<Half> halves(values.size() + compute::kHalfLanes);
  compute::cast(DType::kFloat32, DType::kFloat16).apply(padded.data(), halves.data(), values.size());
  return halves;
}

std::vector<float> read_constant(const ir::Tensor& tensor) {
  std::vector<float> values(tensor.elements());
  read_weights(tensor.type, tensor.constant->bytes().get(), {0, tensor.elements()}, values.data());
  return values;
}

HalfStep::HalfStep(const Layer& layer, int tile)
    : geometry_(layer.geometry),
      row_pitch_(geometry_.x.inputs * geometry_.input_channels),
      id_(layer.id),
      tile_(std::max(tile, 1)),
      threads_(threads_for(product_time(layer.op) / 2, layer.setup)),
      input_size_(element_size(layer.op.input().type)) {
  const gemm::Axis& y = geometry_.y;
  const gemm::Axis& x = geometry_.x;
  if (layer.op.input().type == DType::kFloat32) narrow_ = compute::cast(DType::kFloat32, DType::kFloat16);
  // Winograd's tiles read rows that a band's outputs do not depend on, and that may not exist.
  pads_ = tile > 1 || (tile == 1 && (y.is_padded() || x.is_padded()));
  if (pads_) {
    const Interval read = x.sources(whole_tiles({0, x.outputs}));
    left_ = -std::min<int64_t>(read.begin, 0) * geometry_.input_channels;
    row_pitch_ = left_ + std::max(read.end, x.inputs) * geometry_.input_channels;
  }

  // A band is high enough that few of its rows are staged twice.
  const int64_t overlap = pads_ || narrow_ ? (y.reach.size() - y.stride) * y.period / y.stride : 0;
  int64_t bands = divide_up(y.outputs, std::max({kBandPixels / x.outputs, 4 * overlap, int64_t{1}}));
  if (geometry_.batch % threads_ != 0) bands = round_up<int64_t>(bands, threads_);
  band_rows_ = round_up<int64_t>(divide_up(y.outputs, bands), x.outputs == 1 ? 8 * row_multiple() : row_multiple());
  if (pads_ || narrow_) {
    // A band that starts within a tile or a period reads one more.
    const int64_t rows = y.sources({0, band_rows_ + row_multiple()}).size();
    staged_bytes_ = round_up(byte_size(DType::kFloat16, {rows, row_pitch_}) + kReadSlack, kAlignment);
  }
  set_epilogue(layer.op, layer.fusion);
}

void HalfStep::set_epilogue(const ir::Op& op, const Fusion& fusion) {
  const float start = op.as<ir::Pool>() != nullptr ? -std::numeric_limits<float>::infinity() : 0;
  const ir::Tensor* bias = optional_bias(op);
  bias_ = to_halves(bias != nullptr ? read_constant(*bias) : std::vector(geometry_.output_channels, start));
  epilogue_.channels = geometry_.output_channels;
  epilogue_.bias = bias_.data();
  epilogue_.clamp = half_clamp(ir::clamp_of(op));
  epilogue_.float32_output = op.output().type == DType::kFloat32;
  if (fusion.residual != nullptr) {
    epilogue_.sum_clamp = half_clamp(fusion.sum_clamp);
    epilogue_.residual_channels = fusion.residual->shape.from_end(0);
    epilogue_.float32_residual = fusion.residual->type == DType::kFloat32;
  }
  if (fusion.slopes.empty()) return;
  slopes_ = to_halves(fusion.slopes);
  epilogue_.slopes = slopes_.data();
}

void HalfStep::run(const ir::Arguments& arguments) {
  const int64_t bands = divide_up(geometry_.y.outputs, band_rows_);
  const auto run_task = [&](int64_t task, int thread) {
    const int64_t first = task % bands * band_rows_;
    run_band(arguments, task / bands, {first, std::min(first + band_rows_, geometry_.y.outputs)},
             arguments.scratch + thread * row_scratch_bytes(0));
  };
  ThreadPool alone;
  (threads_ > 1 ? arguments.pool : alone).run(geometry_.batch * bands, run_task);
}

Span HalfStep::input_rows(size_t input, Span output) const { return geometry_.input_rows(input, output); }

void HalfStep::run_rows(const ir::Arguments& arguments, Span rows) const {
  const int64_t end = rows.end * geometry_.rows_per_tensor_row;
  for (int64_t row = rows.begin * geometry_.rows_per_tensor_row; row < end; row += band_rows_) {
    run_band(arguments, 0, {row, std::min(row + band_rows_, end)}, arguments.scratch);
  }
}

const Half* HalfStep::stage(const std::byte* image, Interval rows, Half* staged) const {
  const Interval read = geometry_.y.sources(rows);
  const Interval inside{std::max<int64_t>(read.begin, 0), std::min(read.end, geometry_.y.inputs)};
  const Interval all = pads_ ? geometry_.y.sources(whole_tiles(rows)) : inside;
  const int64_t length = geometry_.x.inputs * geometry_.input_channels;
  // Rows with no padding between them are copied as one.
  const int64_t together = row_pitch_ == length ? inside.size() : 1;
  Half* written = staged;
  for (int64_t row = inside.begin; row < inside.end; row += together) {
    Half* const to = staged + (row - all.begin) * row_pitch_ + left_;
    std::fill(written, to, Half{0});
    const std::byte* from = image + row * length * input_size_;
    if (narrow_) {
      narrow_.apply(from, to, together * length);
    } else {
      std::memcpy(to, from, together * length * sizeof(Half));
    }
    written = to + together * length;
  }
  if (pads_) std::fill(written, staged + all.size() * row_pitch_, Half{0});
  return staged + left_ - all.begin * row_pitch_;
}

void HalfStep::run_band(const ir::Arguments& arguments, int64_t image, Interval rows, std::byte* scratch) const {
  const std::byte* const stored = arguments.input<std::byte>() + image * geometry_.y.inputs * geometry_.x.inputs *
                                                                     geometry_.input_channels * input_size_;
  id_.note_run();
  compute::HalfEpilogue epilogue = epilogue_;
  epilogue.output = arguments.outputs[0];
  if (epilogue.residual_channels > 0) epilogue.residual = arguments.inputs[3];
  const Half* input =
      staged_bytes_ > 0 ? stage(stored, rows, reinterpret_cast<Half*>(scratch)) : reinterpret_cast<const Half*>(stored);
  compute_band({input, rows, static_cast<ptrdiff_t>(image * geometry_.y.outputs * geometry_.x.outputs), epilogue,
                reinterpret_cast<Half*>(scratch + staged_bytes_)});
}

}  // namespace fastlite::steps::half
