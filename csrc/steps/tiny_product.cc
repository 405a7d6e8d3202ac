#include "steps/tiny_product.h"

#include <utility>

#include "compute/conversion/dynamic_quantization.h"
#include "compute/gemm/tiny_product.h"
#include "steps/epilogue.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {
namespace {

using enum DType;

DType sum_type(const ir::Op& op) {
  if (op.input().type == kFloat32) return kFloat32;
  return op.input().type == kInt16 ? kInt64 : kInt32;
}

bool is_hybrid_int8(const ir::Op& op) {
  return op.input(0).type == kFloat32 && op.input(1).type == kInt8 && op.input(1).quantization->block_size == 0;
}

// The multiply-adds in one product up to which packing costs more than it saves. 0 for types with no plain loop.
int64_t most_work(const ir::Op& op) {
  const DType left = op.input(0).type;
  const DType right = op.input(1).type;
  if (is_hybrid_int8(op)) return 192;
  if (compute::tiny_multiplier(left, right) == nullptr) return 0;
  if (left == kInt16) return right == kInt16 ? 1536 : 768;
  return left == kInt8 ? 192 : 128;
}

bool is_tiny(const ir::Op& op, int64_t entries) {
  const int64_t work = ir::multiply_adds(op);
  return work > 0 && work <= most_work(op) * entries;
}

compute::TinyProduct::Side side_of(const ir::Tensor& tensor, int lines, int depth, bool depth_major) {
  return {lines, depth_major ? 1 : depth, depth_major ? lines : 1, tensor.zero_point()};
}

class TinyProductStep final : public Step {
 public:
  TinyProductStep(const ir::Op& op, const compute::TinyProduct& product, EntryOffsets offsets, const Setup& setup)
      : product_(product),
        multiply_(compute::tiny_multiplier(op.input(0).type, op.input(1).type)),
        offsets_(std::move(offsets)),
        entry_bytes_(byte_size(sum_type(op), {product.left.lines, product.right.lines})),
        has_bias_(optional_bias(op) != nullptr),
        epilogue_(op, setup) {
    if (sum_type(op) == kInt64) {
      finish_ = compute::finish_wide_block;
    } else if (sum_type(op) == kInt32 || ir::clamp_of(op) != FloatRange{}) {
      finish_ = compute::finish_block;
    }
  }

  size_t scratch_bytes() const override { return finish_ != nullptr ? offsets_.size() * entry_bytes_ + kReadSlack : 0; }

  void run(const ir::Arguments& arguments) override {
    std::byte* sums = finish_ != nullptr ? arguments.scratch : arguments.output<std::byte>();
    const void* bias = has_bias_ ? arguments.inputs[2] : nullptr;
    for (const auto& [left, right] : offsets_) {
      multiply_(product_, arguments.input<std::byte>(0) + left, arguments.input<std::byte>(1) + right, bias, sums);
      sums += entry_bytes_;
    }
    if (finish_ == nullptr) return;
    const int rows = static_cast<int>(offsets_.size()) * product_.left.lines;
    const int columns = product_.right.lines;
    finish_(epilogue_.get(), {arguments.scratch, columns, rows, 0, columns}, epilogue_.destination(arguments));
  }

 private:
  compute::TinyProduct product_;
  compute::TinyMultiplier multiply_;
  EntryOffsets offsets_;
  size_t entry_bytes_;  // of sums
  bool has_bias_;
  decltype(&compute::finish_block) finish_ = nullptr;  // null where the sums are the results
  Epilogue epilogue_;
};

// Quantizes each row of a float left side, which must be dense, on its own.
class TinyHybridStep final : public Step {
 public:
  TinyHybridStep(const ir::Op& op, const compute::TinyProduct& product, const EntryOffsets& offsets, const Setup& setup)
      : product_(product),
        multiply_(compute::tiny_multiplier(compute::kDotByteLift != 0 ? kUInt8 : kInt8, kInt8)),
        rule_(dynamic_rule(op, setup.rounding)),
        epilogue_(op, setup) {
    for (const auto& [left, right] : offsets) {
      for (int row = 0; row < product.left.lines; ++row)
        rows_.push_back({left + sizeof(float) * row * product.depth, right});
    }
    product_.right.zero_point = 0;
  }

  size_t scratch_bytes() const override {
    return rows_.size() *
               (sizeof(compute::DynamicQuantization) + sizeof(int32_t) * product_.right.lines + product_.depth) +
           kReadSlack;
  }

  void run(const ir::Arguments& arguments) override {
    const size_t count = rows_.size();
    const size_t depth = product_.depth;
    const int columns = product_.right.lines;
    auto* quantizations = reinterpret_cast<compute::DynamicQuantization*>(arguments.scratch);
    auto* sums = reinterpret_cast<int32_t*>(quantizations + count);
    auto* bytes = reinterpret_cast<std::byte*>(sums + count * columns);
    const auto values = [&](size_t row) {
      return reinterpret_cast<const float*>(arguments.input<std::byte>(0) + rows_[row][0]);
    };
    // In three passes, so that no row waits for its own divisions and stores.
    for (size_t row = 0; row < count; ++row) {
      quantizations[row] = compute::choose_quantization(compute::widen_range({}, values(row), depth), rule_);
    }
    for (size_t row = 0; row < count; ++row)
      compute::quantize_dynamically(values(row), depth, quantizations[row], bytes + row * depth);
    // Neighbouring rows with one zero point, as all symmetric ones have, are multiplied together.
    compute::TinyProduct part = product_;
    for (size_t row = 0; row < count; row += part.left.lines) {
      part.left.zero_point = quantizations[row].zero_point;
      part.left.lines = 1;
      for (size_t next = row + 1;
           next < count && rows_[next][1] == rows_[row][1] && quantizations[next].zero_point == part.left.zero_point;
           ++next) {
        ++part.left.lines;
      }
      multiply_(part, bytes + row * depth, arguments.input<std::byte>(1) + rows_[row][1], nullptr,
                sums + row * columns);
    }
    compute::Destination to = epilogue_.destination(arguments);
    to.inputs = quantizations;
    to.inputs_step = 1;
    compute::finish_block(epilogue_.get(), {sums, columns, static_cast<int>(count), 0, columns}, to);
  }

 private:
  compute::TinyProduct product_;
  compute::TinyMultiplier multiply_;
  compute::DynamicRule rule_;
  EntryOffsets rows_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Step> make_tiny_batch_matmul(const ir::Op& op, EntryOffsets offsets, const Setup& setup) {
  if (!is_tiny(op, std::ssize(offsets))) return nullptr;
  const ir::BatchMatMul& kind = *op.as<ir::BatchMatMul>();
  const Shape& output = op.output().shape;
  const int depth = op.input().shape.from_end(kind.transpose_a ? 1 : 0);
  const compute::TinyProduct product{side_of(op.input(0), output.from_end(1), depth, kind.transpose_a),
                                     side_of(op.input(1), output.from_end(0), depth, !kind.transpose_b), depth};
  if (is_hybrid_int8(op))
    return kind.transpose_a ? nullptr : std::make_unique<TinyHybridStep>(op, product, offsets, setup);
  return std::make_unique<TinyProductStep>(op, product, std::move(offsets), setup);
}

std::unique_ptr<Step> make_tiny_fully_connected(const ir::Op& op, const Setup& setup) {
  const ir::Tensor& weights = op.input(1);
  const ir::Tensor* bias = optional_bias(op);
  if (!is_tiny(op, 1) || (bias != nullptr && bias->type != sum_type(op))) return nullptr;
  // Constant weights are packed once, and then only a few dot products are quicker on their own.
  constexpr int64_t kMostOutputs = 16;
  if (is_8bit(op.input().type) || is_hybrid_int8(op) || op.output().elements() > kMostOutputs) return nullptr;
  const int columns = weights.shape[0];
  const int depth = weights.shape[1];
  const auto rows = static_cast<int>(op.output().elements() / columns);
  const compute::TinyProduct product{side_of(op.input(), rows, depth, false), side_of(weights, columns, depth, false),
                                     depth};
  return std::make_unique<TinyProductStep>(op, product, EntryOffsets(1), setup);
}

}  // namespace fastlite::steps
