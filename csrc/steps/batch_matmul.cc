#include <algorithm>
#include <array>
#include <memory>

#include "compute/movement/copy.h"
#include "ir/hybrid.h"
#include "steps/cost.h"
#include "steps/gemm/compile.h"
#include "steps/general/general.h"
#include "steps/tiny_product.h"

namespace fastlite::steps {
namespace {

EntryOffsets entry_offsets(const ir::Op& op) {
  const Shape& output = op.output().shape;
  EntryOffsets offsets(output.elements(0, output.rank() - 2));
  for (int i = 0; i < 2; ++i) {
    const Shape& shape = op.input(i).shape;
    const size_t bytes = byte_size(op.input(i).type, {shape.from_end(1), shape.from_end(0)});
    for (int64_t entry = 0; entry < std::ssize(offsets); ++entry)
      offsets[entry][i] = broadcast_matrix(shape, output, entry) * bytes;
  }
  return offsets;
}

// Runs one matrix product for each entry of the batch.
class BatchMatMul final : public Step {
 public:
  BatchMatMul(const ir::Op& op, const Setup& setup) : transposes_(op.as<ir::BatchMatMul>()->transpose_a) {
    const Shape& output = op.output().shape;
    const int columns = output.from_end(0);
    rows_ = output.from_end(1);
    depth_ = op.input().shape.from_end(transposes_ ? 1 : 0);
    // With one right side, the left sides are one tall matrix.
    const bool one_right_side = op.input(1).shape.elements(0, op.input(1).shape.rank() - 2) == 1;
    if (one_right_side && !transposes_) {
      rows_ = output.elements() / columns;
      offsets_.resize(1);
    } else {
      offsets_ = entry_offsets(op);
    }
    left_size_ = element_size(op.input().type);
    output_bytes_ = byte_size(op.output().type, {rows_, columns});

    if (std::ssize(offsets_) >= setup.threads) threads_ = threads_for(product_time(op), setup);
    ir::Tensor left = op.input();
    left.shape = {rows_, depth_};
    ir::Tensor right = op.input(1);
    ir::BatchMatMul kind = *op.as<ir::BatchMatMul>();
    if (!one_right_side) {
      // Each matrix is packed as if it were computed, which must not change how the inputs are quantized.
      kind.asymmetric_inputs |= setup.rounding == Rounding::kXnnpack && ir::is_hybrid_for_xnnpack(op);
      right.constant = nullptr;
      right.shape = {right.shape.from_end(1), right.shape.from_end(0)};
    }
    auto geometry = gemm::Geometry::of_matrix(rows_, static_cast<int>(depth_), columns);
    geometry.depth_major_weights = !op.as<ir::BatchMatMul>()->transpose_b;
    Setup each = setup;
    if (threads_ > 1) each.threads = 1;
    ir::Tensor result = op.output();
    result.shape = {rows_, columns};
    product_ = gemm::compile_product({kind, {&left, &right}, {&result}}, std::move(geometry), each);
    product_bytes_ = round_up(product_->scratch_bytes(), kAlignment);
    thread_bytes_ = product_bytes_ +
                    (transposes_ ? round_up(byte_size(op.input().type, {rows_, depth_}) + kReadSlack, kAlignment) : 0);
  }

  size_t scratch_bytes() const override { return thread_bytes_ * threads_; }
  bool reads(size_t input) const override { return product_->reads(input); }

  void run(const ir::Arguments& arguments) override {
    if (threads_ == 1) {
      for (int64_t entry = 0; entry < std::ssize(offsets_); ++entry) {
        multiply(arguments, entry, arguments.scratch, arguments.pool);
      }
      return;
    }
    arguments.pool.run(std::ssize(offsets_), [&](int64_t entry, int thread) {
      ThreadPool alone;
      multiply(arguments, entry, arguments.scratch + thread * thread_bytes_, alone);
    });
  }

 private:
  void multiply(const ir::Arguments& arguments, int64_t entry, std::byte* scratch, ThreadPool& pool) const {
    std::array<const void*, 2> inputs{arguments.input<std::byte>(0) + offsets_[entry][0],
                                      arguments.input<std::byte>(1) + offsets_[entry][1]};
    if (transposes_) {
      const auto size = static_cast<int64_t>(left_size_);
      compute::transpose_plane(static_cast<const std::byte*>(inputs[0]), scratch + product_bytes_,
                               {rows_, size, depth_ * size}, {depth_, rows_ * size, size}, left_size_);
      inputs[0] = scratch + product_bytes_;
    }
    void* const output = arguments.output<std::byte>() + entry * output_bytes_;
    product_->run({inputs, {&output, 1}, scratch, pool});
  }

  bool transposes_;
  int64_t rows_ = 0;
  int64_t depth_ = 0;
  size_t left_size_ = 0;
  EntryOffsets offsets_;
  size_t output_bytes_ = 0;  // of one entry
  std::unique_ptr<Step> product_;
  int threads_ = 1;
  size_t product_bytes_ = 0;
  size_t thread_bytes_ = 0;
};

std::unique_ptr<Step> compile_batch_matmul(const ir::Op& op, const Setup& setup) {
  if (ir::multiply_adds(op) > 0 && threads_for(product_time(op), {.threads = 2}) == 1) {
    if (auto step = make_tiny_batch_matmul(op, entry_offsets(op), setup)) return step;
  }
  return std::make_unique<BatchMatMul>(op, setup);
}

const bool kRegistered = register_step<ir::BatchMatMul>(compile_batch_matmul);

}  // namespace
}  // namespace fastlite::steps
