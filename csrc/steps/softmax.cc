#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fixed_functions.h"
#include "compute/reduce.h"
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

  void run_rows(const ir::Arguments& arguments, Rows rows) const override {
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

// The reference's fixed point for 8-bit inputs. Each table is indexed by the steps below the row's largest value.
template <typename In, typename Out>
class ByteSoftmax final : public SoftmaxStep {
 public:
  ByteSoftmax(const ir::Op& op, const Setup& setup) : SoftmaxStep(op, setup), log_(op.as<ir::Softmax>()->log) {
    const Multiplier factor =
        to_multiplier(std::min(op.as<ir::Softmax>()->beta * (op.input().scale() * 0x1p26), 0x1p31 - 1));
    const double radius = std::ldexp(31, 26 - factor.shift);
    for (; reach_ < 256 && reach_ <= radius; ++reach_) {
      exponents_[reach_] = apply_multiplier(-reach_, factor);
      powers_[reach_] = exp_of_negative(exponents_[reach_]);
      terms_[reach_] = rounding_shift_right(powers_[reach_], 12);
    }
    to_steps_ = to_multiplier(std::ldexp(1, 31 - factor.shift) / factor.mantissa);
  }

 private:
  static constexpr int32_t kLowest = std::numeric_limits<Out>::min();
  static constexpr int32_t kHighest = std::numeric_limits<Out>::max();

  void normalize(const void* input, void* output, size_t rows, std::byte* /*scratch*/) const override {
    constexpr size_t kGroup = 64;
    const size_t length = depth();
    const auto* x = static_cast<const In*>(input);
    auto* y = static_cast<Out*>(output);
    std::array<int32_t, kGroup> peaks;
    for (size_t row = 0; row < rows; ++row, x += length, y += length) {
      if (row % kGroup == 0) find_peaks_(x, peaks.data(), {std::min(kGroup, rows - row), length});
      const int32_t peak = peaks[row % kGroup];
      int64_t sum = 0;  // in Q12
      for (size_t i = 0; i < length; ++i) sum += terms_[peak - x[i]];
      const int excess_bits = std::max(33 - std::countl_zero(static_cast<uint64_t>(sum)), 0);
      const auto fitted = static_cast<int32_t>(sum >> excess_bits);
      log_ ? write_logs(x, y, peak, fitted, excess_bits) : write_shares(x, y, peak, fitted, excess_bits);
    }
  }

  void write_shares(const In* x, Out* y, int32_t peak, int32_t sum, int excess_bits) const {
    const Multiplier inverse = reciprocal(sum);
    const int shift = 12 + excess_bits - inverse.shift - 8 * static_cast<int>(sizeof(Out));
    // Both roundings in one step, which is the same for values that are not negative.
    const int64_t half = (int64_t{1} << 30) + (int64_t{1} << std::min(30 + shift, 61));
    const int bits = std::min(31 + shift, 63);
    for (size_t i = 0, length = depth(); i < length; ++i) {
      const int64_t share = (int64_t{powers_[peak - x[i]]} * inverse.mantissa + half) >> bits;
      y[i] = static_cast<Out>(std::min<int64_t>(share + kLowest, kHighest));
    }
  }

  void write_logs(const In* x, Out* y, int32_t peak, int32_t sum, int excess_bits) const {
    constexpr int32_t kLogOfTwo = 46516320;  // in Q5
    const int32_t log_sum = log_of_sum(sum) + excess_bits * kLogOfTwo;
    const int32_t reach = std::min(reach_, -apply_multiplier(log_sum + std::numeric_limits<int32_t>::min(), to_steps_));
    for (size_t i = 0, length = depth(); i < length; ++i) {
      const int32_t steps = peak - x[i];
      const int64_t distance = (int64_t{log_sum} - exponents_[steps] + (1 << 21)) >> 22;
      y[i] = static_cast<Out>(steps < reach ? std::clamp<int64_t>(kHighest - distance, kLowest, kHighest) : kLowest);
    }
  }

  compute::Reducer find_peaks_ =
      compute::reducer(ReduceKind::kMax, std::is_signed_v<In> ? DType::kInt8 : DType::kUInt8, DType::kInt32);
  std::array<int32_t, 256> exponents_{};  // Q5
  std::array<int32_t, 256> powers_{};     // Q0
  std::array<int32_t, 256> terms_{};      // Q12
  int32_t reach_ = 0;                     // values this far below the peak count for nothing
  Multiplier to_steps_;
  bool log_;
};

// The reference's fixed point for int16, with e^x on [-10, 0] and 1 / (1 + x) on [0, 1] interpolated.
class WideSoftmax final : public SoftmaxStep {
 public:
  WideSoftmax(const ir::Op& op, const Setup& setup) : SoftmaxStep(op, setup) {
    const Multiplier factor = to_multiplier(op.input().scale() * op.as<ir::Softmax>()->beta / (10.0 / 65535));
    to_exponents_ = compute::rescale({0, 0, factor, false, {factor, 32767, {-32768, 32767}}});
  }

 private:
  void normalize(const void* input, void* output, size_t rows, std::byte* /*scratch*/) const override {
    static const auto kExp =
        make_polyline<double>(10.0 / 65535, 32767, 2.0 / 65535, [](double x) { return std::exp(x); });
    static const auto kInverse =
        make_polyline<double>(1.0 / 65535, -32768, 2.0 / 65535, [](double x) { return 1 / (1 + x); });
    constexpr size_t kBlock = 256;
    const size_t length = depth();
    const auto* x = static_cast<const int16_t*>(input);
    auto* y = static_cast<int16_t*>(output);
    std::array<int32_t, kBlock + kReadSlack> block;
    for (size_t row = 0; row < rows; ++row, x += length, y += length) {
      const int32_t peak = *std::max_element(x, x + length);
      int64_t sum = 0;
      for (size_t first = 0; first < length; first += kBlock) {
        const size_t count = std::min(kBlock, length - first);
        for (size_t i = 0; i < count; ++i) block[i] = x[first + i] - peak;
        to_exponents_.apply(block.data(), block.data(), count);
        for (size_t i = 0; i < count; ++i) sum += y[first + i] = kExp(static_cast<int16_t>(block[i]));
      }
      // The sum is 2^bits times a number in [1, 2).
      const int bits = 63 - std::countl_zero(static_cast<uint64_t>(sum));
      const int64_t fraction = (((sum << 30 >> bits) + (1 << 13)) >> 14) - (1 << 16);
      const int64_t inverse = kInverse(saturate<int16_t>(fraction - 32768));
      for (size_t i = 0; i < length; ++i) {
        y[i] =
            static_cast<int16_t>(std::clamp<int64_t>((y[i] * inverse + (int64_t{1} << (bits - 1))) >> bits, 0, 32767));
      }
    }
  }

  compute::Map to_exponents_;
};

template <typename In>
std::unique_ptr<Step> byte_softmax(const ir::Op& op, const Setup& setup) {
  if (op.output().type == DType::kInt16) return std::make_unique<ByteSoftmax<In, int16_t>>(op, setup);
  return std::make_unique<ByteSoftmax<In, In>>(op, setup);
}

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
    if (setup.rounding == Rounding::kReference) {
      return type == DType::kInt8 ? byte_softmax<int8_t>(op, setup) : byte_softmax<uint8_t>(op, setup);
    }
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
