#include "compute/reduction/reduce.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"
#include "ir/clamp.h"
#include "steps/elementwise/maps.h"
#include "steps/general/decoder.h"

namespace fastlite::steps {
namespace {

using compute::Map;
using enum ReduceKind;

constexpr int64_t kElementsPerTask = 65536;

bool is_reduced(uint32_t axes, int axis) { return (axes >> axis & 1) != 0; }
bool finds_index(ReduceKind kind) { return kind == kArgMax || kind == kArgMin; }

// One of the four that the compute layer has.
ReduceKind fold_of(ReduceKind kind, DType type) {
  if (kind == kAny || (type == DType::kBool && kind == kSum)) return kMax;
  if (kind == kAll) return kMin;
  return kind == kMean ? kSum : kind;
}

int64_t terms_of(const ir::Op& op) { return op.input().elements() / op.output().elements(); }

DType total_type(const ir::Op& op) {
  const ReduceKind kind = op.as<ir::Reduce>()->kind;
  const DType type = op.input().type;
  if (finds_index(kind)) return DType::kInt32;
  if (kind == kMean && type == DType::kInt32) return DType::kInt64;
  const bool sums_narrow = element_size(type) < 4 && (kind == kMean || (kind == kSum && is_scaled(op.input())));
  if (sums_narrow && terms_of(op) >= int64_t{1} << (31 - element_bits(type))) return DType::kInt64;
  return element_size(type) < 4 ? DType::kInt32 : type;
}

// Each run of reduced axes is one pass, from the outermost in: that leaves the least for the passes along rows.
std::vector<compute::Reduction> plan_passes(const Shape& shape, uint32_t axes, bool may_split) {
  std::vector<compute::Reduction> passes;
  size_t outer = 1;
  for (int axis = 0; axis < shape.rank();) {
    size_t length = 1;
    for (; axis < shape.rank() && (is_reduced(axes, axis) || shape[axis] == 1); ++axis) length *= shape[axis];
    const auto inner = static_cast<size_t>(shape.elements(axis, shape.rank()));
    // A few long reductions are done in pieces, which threads can share. Their number depends only on the shape.
    if (may_split && outer < 4 && length >= 256 && length * inner >= 4 * kElementsPerTask) {
      size_t pieces = 16;
      while (length % pieces != 0) --pieces;
      if (pieces > 1) {
        passes.push_back({outer * pieces, length / pieces, inner, inner});
        length = pieces;
      }
    }
    if (length > 1) passes.push_back({outer, length, inner, inner});
    if (axis < shape.rank()) outer *= shape[axis++];
  }
  if (passes.empty()) passes.push_back({1, 1, outer, outer});
  return passes;
}

// `narrow` where the total, less its zero point, fits 32 bits, since that rounds as the reference does.
Map scaled_long_total(const ir::Op& op, const Map& narrow) {
  const int64_t count = terms_of(op);
  const double scale = op.input().scale() / static_cast<double>(op.as<ir::Reduce>()->kind == kMean ? count : 1);
  return Map::from([=, zero_point = op.input().zero_point() * count, size = element_size(op.output().type),
                    wide = Encoder(op.output(), {})](Map::Inputs totals, void* output, size_t length) {
    for (size_t i = 0; i < length; ++i) {
      const int64_t total = static_cast<const int64_t*>(totals[0])[i] - zero_point;
      const std::array<int32_t, kReadSlack> low{static_cast<int32_t>(total)};
      std::array<double, kReadSlack> real{static_cast<double>(total) * scale};
      void* const result = static_cast<std::byte*>(output) + i * size;
      low[0] == total ? narrow.apply(low.data(), result, 1) : wide.write(real.data(), 1, result);
    }
  });
}

// From the sum of stored values, of which `zero_point` stands for zero.
Map scaled_total(const ir::Op& op, int32_t zero_point, Rounding rounding) {
  const ir::Tensor& input = op.input();
  const ir::Tensor& output = op.output();
  const int64_t divisor = op.as<ir::Reduce>()->kind == kMean ? terms_of(op) : 1;
  if (rounding == Rounding::kXnnpack && is_8bit(input.type)) {
    const Map to_float = compute::dequantize(DType::kInt32, input.scale() / static_cast<float>(divisor), zero_point);
    return compute::with_conversions(to_float, {{{}, sizeof(int32_t)}}, from_real(output, rounding));
  }
  Multiplier factor = to_multiplier(double{input.scale()} / output.scale());
  const int bits = std::min({63 - std::countl_zero(static_cast<uint64_t>(divisor)), 32, 31 + factor.shift});
  factor = {static_cast<int32_t>((int64_t{factor.mantissa} << bits) / divisor), factor.shift - bits};
  const Map map =
      compute::rescale({zero_point, 0, factor, false, {factor, output.zero_point(), stored_range({}, output)}});
  return compute::working_in(DType::kInt32, map, {DType::kInt32}, output.type);
}

template <typename Total>
Map divided_by(int64_t count) {
  return Map::from([divisor = static_cast<Total>(count)](Map::Inputs totals, void* output, size_t length) {
    for (size_t i = 0; i < length; ++i) {
      static_cast<Total*>(output)[i] = static_cast<const Total*>(totals[0])[i] / divisor;
    }
  });
}

// From totals to the output; none where they are the same.
Map finishing_map(const ir::Op& op, DType total, Rounding rounding) {
  const ReduceKind kind = op.as<ir::Reduce>()->kind;
  const DType type = op.output().type;
  const int64_t count = terms_of(op);
  if ((kind == kMean || kind == kSum) && is_scaled(op.input())) {
    if (total == DType::kInt64) return scaled_long_total(op, scaled_total(op, 0, rounding));
    return scaled_total(op, static_cast<int32_t>(op.input().zero_point() * count), rounding);
  }
  if ((kind == kMax || kind == kMin) && is_scaled(op.input()) &&
      *op.input().quantization != *op.output().quantization) {
    const Map to_real = compute::dequantize(total, op.input().scale(), op.input().zero_point());
    return compute::with_conversions(to_real, {{{}, sizeof(int32_t)}}, from_real(op.output(), Rounding::kReference));
  }
  if (kind != kMean) return compute::conversion_to(type, total).map;
  if (type == DType::kFloat32) return compute::divide_by(static_cast<float>(count));
  const Map divide = total == DType::kInt32 ? divided_by<int32_t>(count) : divided_by<int64_t>(count);
  return compute::working_in(total, divide, {total}, type);
}

class Reduce final : public Step {
 public:
  Reduce(const ir::Op& op, const Setup& setup) : outputs_(op.output().elements()) {
    const auto [kind, axes] = *op.as<ir::Reduce>();
    const DType type = op.input().type;
    const DType total = total_type(op);
    input_size_ = element_size(type);
    total_size_ = element_size(total);
    passes_ = plan_passes(op.input().shape, axes, !finds_index(kind));
    first_ =
        finds_index(kind) ? compute::index_reducer(kind, type) : compute::reducer(fold_of(kind, type), type, total);
    later_ = compute::reducer(fold_of(kind, type), total, total);
    FL_CHECK(first_ != nullptr, "type ", type, " is not supported");
    finish_ = finishing_map(op, total, setup.rounding);
    for (size_t i = 0; i < passes_.size(); ++i) {
      if (is_stored_in_scratch(i)) scratch_bytes_ += result_bytes(passes_[i]);
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const ir::Arguments& arguments) override {
    const std::byte* from = arguments.input<std::byte>();
    std::byte* scratch = arguments.scratch;
    for (size_t i = 0; i < passes_.size(); ++i) {
      std::byte* to = arguments.output<std::byte>();
      if (is_stored_in_scratch(i)) to = std::exchange(scratch, scratch + result_bytes(passes_[i]));
      run_pass(i == 0 ? first_ : later_, passes_[i], from, i == 0 ? input_size_ : total_size_, to, arguments.pool);
      from = to;
    }
    if (finish_) finish_.apply(from, arguments.outputs[0], outputs_);
  }

 private:
  bool is_stored_in_scratch(size_t pass) const { return finish_ || pass + 1 < passes_.size(); }
  size_t result_bytes(const compute::Reduction& pass) const {
    return round_up(pass.outer * pass.inner * total_size_, kAlignment);
  }

  void run_pass(compute::Reducer reducer, const compute::Reduction& pass, const std::byte* from, size_t size,
                std::byte* to, ThreadPool& pool) const {
    const auto slab = static_cast<int64_t>(pass.length * pass.inner);
    if (pool.threads() == 1) return reducer(from, to, pass);
    constexpr size_t kStrip = 64;
    if (pass.outer > 1 || pass.inner < 2 * kStrip) {
      return pool.split(pass.outer, divide_up(kElementsPerTask, slab), [&](size_t begin, size_t end, int) {
        reducer(from + begin * slab * size, to + begin * pass.inner * total_size_,
                {end - begin, pass.length, pass.inner, pass.inner});
      });
    }
    const int64_t grain = divide_up<int64_t>(kElementsPerTask, pass.length * kStrip);
    pool.split(divide_up(pass.inner, kStrip), grain, [&](size_t begin, size_t end, int) {
      const size_t first = begin * kStrip;
      reducer(from + first * size, to + first * total_size_,
              {1, pass.length, pass.inner, std::min(end * kStrip, pass.inner) - first});
    });
  }

  std::vector<compute::Reduction> passes_;
  compute::Reducer first_ = nullptr;
  compute::Reducer later_ = nullptr;
  Map finish_;
  size_t outputs_;
  size_t input_size_ = 0;
  size_t total_size_ = 0;
  size_t scratch_bytes_ = 0;
};

// A reduction of nothing gives its identity, and a mean of nothing is NaN or a real zero.
class EmptyReduce final : public Step {
 public:
  explicit EmptyReduce(const ir::Op& op) : size_(element_size(op.output().type)), outputs_(op.output().elements()) {
    const ir::Tensor& output = op.output();
    const ReduceKind kind = op.as<ir::Reduce>()->kind;
    constexpr float kLargest = std::numeric_limits<float>::max();
    std::array<float, kReadSlack> value{};
    if (kind == kProduct || kind == kAll) value[0] = 1;
    if (kind == kMax && output.type != DType::kBool) value[0] = -kLargest;
    if (kind == kMin) value[0] = kLargest;
    if (kind == kMean && output.type == DType::kFloat32) value[0] = std::numeric_limits<float>::quiet_NaN();
    const Map store =
        is_scaled(output) ? from_real(output, Rounding::kReference).map : compute::cast(DType::kFloat32, output.type);
    store.apply(value.data(), &bits_, 1);
  }

  void run(const ir::Arguments& arguments) override {
    for (size_t i = 0; i < outputs_; ++i) std::memcpy(arguments.output<std::byte>() + i * size_, &bits_, size_);
  }

 private:
  uint64_t bits_ = 0;
  size_t size_;
  size_t outputs_;
};

// Each multiplication is rescaled and rounded, so the elements must be taken in order.
class QuantizedProduct final : public Step {
 public:
  explicit QuantizedProduct(const ir::Op& op)
      : shape_(op.input().shape),
        axes_(op.as<ir::Reduce>()->axes),
        outputs_(op.output().elements()),
        input_zero_point_(op.input().zero_point()),
        output_zero_point_(op.output().zero_point()),
        wide_(op.input().type == DType::kInt16) {
    const int64_t count = shape_.elements() / outputs_;
    const Multiplier factor = to_multiplier(
        static_cast<float>(op.input().scale() / std::pow(double{op.output().scale()}, 1 / static_cast<double>(count))));
    rescale_ = {saturate<int16_t>((int64_t{factor.mantissa} + (1 << 15)) >> 16), std::max(15 - factor.shift, 1)};
    if (shape_.rank() == 0) shape_ = {1};
  }

  size_t scratch_bytes() const override { return outputs_ * sizeof(int32_t); }

  void run(const ir::Arguments& arguments) override { wide_ ? run_as<int16_t>(arguments) : run_as<int8_t>(arguments); }

 private:
  // With a mantissa of 16 bits. A product beyond 32 bits wraps.
  struct Rescale {
    int64_t mantissa = 0;
    int shift = 1;
    int32_t operator()(int64_t value) const {
      return static_cast<int32_t>((value * mantissa + (int64_t{1} << (shift - 1))) >> shift);
    }
  };

  template <typename T>
  void run_as(const ir::Arguments& arguments) const {
    auto* products = reinterpret_cast<int32_t*>(arguments.scratch);
    const T* input = arguments.input<T>();
    visit(0, input, products, outputs_, true);
    for (int64_t i = 0; i < outputs_; ++i) {
      arguments.output<T>()[i] = saturate<T>(int64_t{rescale_(products[i])} + output_zero_point_);
    }
  }

  // `count` products belong to the axes from this one on, and `starts` says that they have no factor yet.
  template <typename T>
  void visit(int axis, const T*& input, int32_t* products, int64_t count, bool starts) const {
    const bool reduced = is_reduced(axes_, axis);
    const int length = shape_[axis];
    if (axis + 1 < shape_.rank()) {
      const int64_t later = reduced ? count : count / length;
      for (int i = 0; i < length; ++i) {
        visit(axis + 1, input, products + (reduced ? 0 : i * later), later, starts && (!reduced || i == 0));
      }
      return;
    }
    const T* row = std::exchange(input, input + length);
    const auto times = [rescale = rescale_, zero = input_zero_point_](int32_t product, T value, bool first) {
      return first ? value - zero : rescale(int64_t{product} * (value - zero));
    };
    if (reduced) {
      int32_t product = times(*products, row[0], starts);
      for (int i = 1; i < length; ++i) product = times(product, row[i], false);
      *products = product;
    } else {
      for (int i = 0; i < length; ++i) products[i] = times(products[i], row[i], starts);
    }
  }

  Shape shape_;
  uint32_t axes_;
  int64_t outputs_;
  int32_t input_zero_point_;
  int32_t output_zero_point_;
  Rescale rescale_;
  bool wide_;
};

std::unique_ptr<Step> compile_reduce(const ir::Op& op, const Setup& setup) {
  if (op.input().elements() == 0) return std::make_unique<EmptyReduce>(op);
  if (op.as<ir::Reduce>()->kind == kProduct && is_scaled(op.input())) {
    FL_CHECK(op.input().type != DType::kUInt8, "a quantized product must be int8 or int16, not uint8");
    return std::make_unique<QuantizedProduct>(op);
  }
  return std::make_unique<Reduce>(op, setup);
}

const bool kRegistered = register_step<ir::Reduce>(compile_reduce);

}  // namespace
}  // namespace fastlite::steps
