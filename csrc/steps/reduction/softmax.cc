#include <algorithm>
#include <bit>
#include <cmath>

#include "compute/conversion/convert.h"
#include "compute/reduction/byte_softmax.h"
#include "compute/reduction/reduce.h"
#include "steps/elementwise/maps.h"

namespace fastlite::steps {
namespace {

// Shares whole rows of the last axis among threads and bands.
class SoftmaxStep : public RowWiseStep {
 public:
  SoftmaxStep(const ir::Op& op, const Setup& setup)
      : RowWiseStep(op.inputs, op.output()),
        depth_(std::max(op.input().shape.from_end(0), 1)),
        rows_(op.input().elements() / static_cast<int64_t>(depth_)),
        input_size_(element_size(op.input().type)),
        output_size_(element_size(op.output().type)),
        threads_(setup.threads) {}

  size_t scratch_bytes() const override { return threads_ * row_scratch_bytes(0); }
  size_t row_scratch_bytes(int /*rows*/) const override { return 0; }

  void run(const ir::Arguments& arguments) override {
    arguments.pool.split(rows_, divide_up<int64_t>(kCostlyGrain, depth_), [&](int64_t begin, int64_t end, int thread) {
      run_elements(arguments, begin * depth_, end * depth_, arguments.scratch + thread * row_scratch_bytes(0));
    });
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    run_elements(arguments, rows.begin * row_elements(), rows.end * row_elements(), arguments.scratch);
  }

 protected:
  size_t depth() const { return depth_; }
  virtual void normalize(const void* input, void* output, size_t rows, std::byte* scratch) const = 0;

 private:
  void run_elements(const ir::Arguments& arguments, size_t begin, size_t end, std::byte* scratch) const {
    normalize(arguments.input<std::byte>() + begin * input_size_, arguments.output<std::byte>() + begin * output_size_,
              (end - begin) / depth_, scratch);
  }

  size_t depth_;
  int64_t rows_;
  size_t input_size_;
  size_t output_size_;
  int threads_;
};

// In float32, whatever the tensors hold.
class RealSoftmax final : public SoftmaxStep {
 public:
  RealSoftmax(const ir::Op& op, const Setup& setup)
      : SoftmaxStep(op, setup),
        softmax_(*op.as<ir::Softmax>()),
        read_(to_real(op.input())),
        write_(from_real(op.output(), setup.rounding)),
        block_rows_(std::max<size_t>(2048 / depth(), 1)) {}

  size_t row_scratch_bytes(int /*rows*/) const override {
    return read_.map ? round_up(block_rows_ * depth() * sizeof(float) + kReadSlack, kAlignment) : 0;
  }

 private:
  void normalize(const void* input, void* output, size_t rows, std::byte* scratch) const override {
    if (!read_.map)
      return run_softmax(softmax_, static_cast<const float*>(input), static_cast<float*>(output), rows, depth());
    auto* block = reinterpret_cast<float*>(scratch);
    for (size_t row = 0; row < rows; row += block_rows_) {
      const size_t count = std::min(block_rows_, rows - row);
      read_.map.apply(static_cast<const std::byte*>(input) + row * depth() * read_.stored_size, block, count * depth());
      run_softmax(softmax_, block, block, count, depth());
      write_.map.apply(block, static_cast<std::byte*>(output) + row * depth() * write_.stored_size, count * depth());
    }
  }

  ir::Softmax softmax_;
  compute::Conversion read_;
  compute::Conversion write_;
  size_t block_rows_;
};

class ByteSoftmax final : public SoftmaxStep {
 public:
  ByteSoftmax(const ir::Op& op, const Setup& setup)
      : SoftmaxStep(op, setup),
        softmax_(op.input().type, op.output().type, double{op.as<ir::Softmax>()->beta} * op.input().scale(),
                 op.as<ir::Softmax>()->log) {}

 private:
  void normalize(const void* input, void* output, size_t rows, std::byte* /*scratch*/) const override {
    softmax_.run(input, output, rows, depth());
  }

  compute::ByteSoftmax softmax_;
};

// The reference's fixed point for int16, with e^x on [-10, 0] and 1 / (1 + x) on [0, 1] interpolated.
class WideSoftmax final : public SoftmaxStep {
 public:
  WideSoftmax(const ir::Op& op, const Setup& setup) : SoftmaxStep(op, setup) {
    const Multiplier factor = to_multiplier(double{op.input().scale()} * op.as<ir::Softmax>()->beta / (10.0 / 65535));
    static const auto kExp =
        make_polyline<double>(10.0 / 65535, 32767, 2.0 / 65535, [](double x) { return std::exp(x); });
    const compute::Map rescale = compute::rescale({0, 0, factor, false, {factor, 32767, {-32768, 32767}}});
    const compute::Map narrowed = compute::working_in(DType::kInt32, rescale, {DType::kInt32}, DType::kInt16);
    to_powers_ =
        compute::with_conversions(compute::interpolate(kExp), {{narrowed, sizeof(int32_t)}}, {{}, sizeof(int16_t)});
  }

  size_t row_scratch_bytes(int /*rows*/) const override {
    return round_up(std::max(depth(), kBlock) * sizeof(int32_t) + kReadSlack, kAlignment);
  }

 private:
  void normalize(const void* input, void* output, size_t rows, std::byte* scratch) const override {
    const size_t length = depth();
    const size_t group = std::max<size_t>(kBlock / length, 1);
    auto* exponents = reinterpret_cast<int32_t*>(scratch);
    for (size_t first = 0; first < rows; first += group) {
      const size_t count = std::min(group, rows - first) * length;
      const int16_t* x = static_cast<const int16_t*>(input) + first * length;
      int16_t* y = static_cast<int16_t*>(output) + first * length;
      for (size_t row = 0; row < count; row += length) {
        int32_t peak = x[row];
        for (size_t i = row; i < row + length; ++i) peak = std::max<int32_t>(peak, x[i]);
        for (size_t i = row; i < row + length; ++i) exponents[i] = x[i] - peak;
      }
      to_powers_.apply(exponents, y, count);
      for (size_t row = 0; row < count; row += length) divide_by_sum(std::span(y + row, length));
    }
  }

  void divide_by_sum(std::span<int16_t> powers) const {
    int64_t sum = 0;
    for (const int16_t power : powers) sum += power;
    // The sum is 2^bits times a number in [1, 2).
    const int bits = 63 - std::countl_zero(static_cast<uint64_t>(sum));
    const int64_t fraction = (((sum << 17 >> bits) + 1) >> 1) - (1 << 16);
    const int64_t inverse = inverse_(saturate<int16_t>(fraction - 32768));
    const int64_t half = int64_t{1} << (bits - 1);
    for (int16_t& power : powers) power = saturate<int16_t>((power * inverse + half) >> bits);
  }

  static constexpr size_t kBlock = 1024;
  compute::Polyline inverse_ =
      make_polyline<double>(1.0 / 65535, -32768, 2.0 / 65535, [](double x) { return 1 / (1 + x); });
  compute::Map to_powers_;
};

// The fixed-point rules assume that the output's whole range is [0, 1), or (-16, 0] for logarithms.
bool has_standard_output(const ir::Op& op) {
  const ir::Tensor& output = op.output();
  const auto is = [&](float scale, int32_t zero_point) {
    return std::abs(output.scale() - scale) <= scale / 1000 && output.zero_point() == zero_point;
  };
  const bool is_signed = output.type == DType::kInt8;
  if (op.as<ir::Softmax>()->log) return is_8bit(output.type) && is(1.0F / 16, is_signed ? 127 : 255);
  if (op.input().type == DType::kInt16) return is(0x1p-15F, 0);
  return output.type == DType::kInt16 ? is(0x1p-16F, -32768) : is(0x1p-8F, is_signed ? -128 : 0);
}

std::unique_ptr<Step> compile_softmax(const ir::Op& op, const Setup& setup) {
  const DType type = op.input().type;
  if (is_scaled(op.input()) && has_standard_output(op) && op.as<ir::Softmax>()->beta > 0) {
    if (type == DType::kInt16) return std::make_unique<WideSoftmax>(op, setup);
    if (setup.rounding == Rounding::kReference) return std::make_unique<ByteSoftmax>(op, setup);
  }
  return std::make_unique<RealSoftmax>(op, setup);
}

const bool kRegistered = register_step<ir::Softmax>(compile_softmax);

}  // namespace

void run_softmax(const ir::Softmax& softmax, const float* input, float* output, size_t rows, size_t depth) {
  if (softmax.log) return compute::log_softmax(input, output, rows, depth);
  compute::softmax(input, output, rows, depth, softmax.beta);
}

}  // namespace fastlite::steps
