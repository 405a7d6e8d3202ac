#include "compute/image/pool.h"

#include <algorithm>
#include <memory>

#include "base/buffer.h"
#include "base/error.h"
#include "steps/epilogue.h"
#include "steps/image/image_step.h"

namespace fastlite::steps {
namespace {

compute::Pooling describe(const ir::Op& op) {
  using Kind = compute::Pooling::Kind;
  const ir::Pool& pool = *op.as<ir::Pool>();
  const ir::Tensor& output = op.output();
  const Kind kind = pool.kind == ir::Pool::Kind::kMax  ? Kind::kMax
                    : pool.kind == ir::Pool::Kind::kL2 ? Kind::kL2
                                                       : Kind::kAverage;
  FloatRange stored = pool.clamp;
  if (output.type != DType::kFloat32) {
    FL_CHECK(kind != Kind::kL2 && (is_8bit(output.type) || output.type == DType::kInt16), "this pool cannot take ",
             output.type);
    const auto [min, max] = stored_range(pool.clamp, output);
    stored = {static_cast<float>(min), static_cast<float>(max)};
  }
  return {kind,       output.type, sliding_along(1, pool.y, op), sliding_along(2, pool.x, op), output.shape[3],
          stored.min, stored.max};
}

class PoolStep final : public ImageStep {
 public:
  PoolStep(const ir::Op& op, const Setup& setup, const compute::Pooling& pooling, int64_t input_row)
      : ImageStep(op, setup, input_row * sizeof(float) + 2 * kAlignment,
                  input_row * (std::min(pooling.y.size, pooling.y.inputs) + 1)),
        pooling_(pooling),
        pool_rows_(compute::pool_rows(pooling)) {}

  Span input_rows(size_t /*input*/, Span output) const override { return pooling_.y.inputs_of(output); }

 private:
  void compute_rows(const void* input, void* output, Span rows, std::byte* scratch) const override {
    pool_rows_(pooling_, input, output, rows, scratch);
  }

  compute::Pooling pooling_;
  compute::PoolRows pool_rows_;
};

const bool kRegistered = register_step<ir::Pool>([](const ir::Op& op, const Setup& setup) -> std::unique_ptr<Step> {
  return std::make_unique<PoolStep>(op, setup, describe(op), op.input().shape.elements(2, 4));
});

}  // namespace
}  // namespace fastlite::steps
