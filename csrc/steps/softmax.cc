#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fixed_functions.h"
#include "compute/convert.h"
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
    if (depth() != 2 || op.input().elements() < 512) return;
    for (const int32_t term : terms_) pairs_.push_back(normalizer_of(terms_[0] + term));
  }

 private:
  static constexpr int32_t kLowest = std::numeric_limits<Out>::min();
  static constexpr int32_t kHighest = std::numeric_limits<Out>::max();

  // A row's results depend on its sum through these two numbers.
  struct Normalizer {
    int32_t factor;
    int32_t bound;
  };

  void normalize(const void* input, void* output, size_t rows, std::byte* /*scratch*/) const override {
    constexpr size_t kGroup = 64;
    const size_t length = depth();
    std::array<int32_t, kGroup> peaks;
    std::array<Normalizer, kGroup> normalizers;
    for (size_t first = 0; first < rows; first += kGroup) {
      const size_t count = std::min(kGroup, rows - first);
      const In* x = static_cast<const In*>(input) + first * length;
      Out* y = static_cast<Out*>(output) + first * length;
      find_peaks_(x, peaks.data(), {count, length});
      for (size_t r = 0; r < count; ++r) normalizers[r] = normalizer_of(x + r * length, peaks[r]);
      for (size_t r = 0; r < count; ++r, x += length, y += length) {
        log_ ? write_logs(x, y, peaks[r], normalizers[r]) : write_shares(x, y, peaks[r], normalizers[r]);
      }
    }
  }

  Normalizer normalizer_of(const In* x, int32_t peak) const {
    if (!pairs_.empty()) return pairs_[std::abs(x[0] - x[1])];
    int64_t sum = 0;
    _Pragma("GCC unroll 4") for (size_t i = 0, length = depth(); i < length; ++i) sum += terms_[peak - x[i]];
    return normalizer_of(sum);
  }

  // For shares, the sum's reciprocal and its shift. For logarithms, the sum's own, and the steps that stay in range.
  Normalizer normalizer_of(int64_t sum) const {
    constexpr int32_t kLogOfTwo = 46516320;  // in Q5
    const int excess_bits = std::max(33 - std::countl_zero(static_cast<uint64_t>(sum)), 0);
    const auto fitted = static_cast<int32_t>(sum >> excess_bits);
    if (log_) {
      const int32_t log = log_of_sum(fitted) + excess_bits * kLogOfTwo;
      return {log, std::min(reach_, -apply_multiplier(log + std::numeric_limits<int32_t>::min(), to_steps_))};
    }
    const Multiplier inverse = reciprocal(fitted);
    return {inverse.mantissa, 12 + excess_bits - inverse.shift - 8 * static_cast<int>(sizeof(Out))};
  }

  void write_shares(const In* x, Out* y, int32_t peak, Normalizer normalizer) const {
    const auto [inverse, shift] = normalizer;
    // Both roundings in one step, which is the same for values that are not negative.
    const int64_t half = (int64_t{1} << 30) + (int64_t{1} << std::min(30 + shift, 61));
    const int bits = std::min(31 + shift, 63);
    for (size_t i = 0, length = depth(); i < length; ++i) {
      const int64_t share = (int64_t{powers_[peak - x[i]]} * inverse + half) >> bits;
      y[i] = static_cast<Out>(std::min<int64_t>(share + kLowest, kHighest));
    }
  }

  void write_logs(const In* x, Out* y, int32_t peak, Normalizer normalizer) const {
    const auto [log, reach] = normalizer;
    const auto write = [&, offset = int64_t{log} + (1 << 21), reach = reach](int32_t steps) {
      const int64_t distance = std::min<int64_t>((offset - exponents_[steps]) >> 22, kHighest - kLowest);
      return static_cast<Out>(steps < reach ? kHighest - distance : kLowest);
    };
    const size_t length = depth();
    if (length < 512) {
      for (size_t i = 0; i < length; ++i) y[i] = write(peak - x[i]);
      return;
    }
    std::array<Out, 256> results;
    for (int steps = 0; steps < 256; ++steps) results[steps] = write(steps);
    for (size_t i = 0; i < length; ++i) y[i] = results[peak - x[i]];
  }

  std::vector<Normalizer> pairs_;  // for many rows of two values, by their distance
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
