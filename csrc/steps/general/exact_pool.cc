#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/clamp.h"
#include "steps/general/decoder.h"
#include "steps/general/general.h"
#include "steps/image/image_step.h"

namespace fastlite::steps {
namespace {

// A pool averages the stored values, whatever they mean.
ir::Tensor as_stored(ir::Tensor tensor) {
  tensor.quantization = &kNoQuantization;
  return tensor;
}

FloatRange stored_clamp(const ir::Op& op) {
  const FloatRange clamp = op.as<ir::Pool>()->clamp;
  if (is_one_of(op.output().type, DType::kFloat32, DType::kFloat16)) return clamp;
  const auto [min, max] = ir::stored_range(clamp, op.output());
  return {static_cast<float>(min), static_cast<float>(max)};
}

class ExactPool final : public Step {
 public:
  ExactPool(const ir::Op& op, bool counts_padding)
      : y_(sliding_along(1, op.as<ir::Pool>()->y, op)),
        x_(sliding_along(2, op.as<ir::Pool>()->x, op)),
        channels_(op.output().shape[3]),
        outputs_(op.output().elements()),
        squares_(op.as<ir::Pool>()->kind == ir::Pool::Kind::kL2),
        counts_padding_(counts_padding),
        padding_(op.input().zero_point()),
        input_(as_stored(op.input()), Decoder::Unit::kReal),
        output_(as_stored(op.output()), stored_clamp(op)) {}

  size_t scratch_bytes() const override { return outputs_ * sizeof(double) + x_.inputs * channels_ * sizeof(float); }

  void run(const ir::Arguments& arguments) override {
    auto* const results = reinterpret_cast<double*>(arguments.scratch);
    auto* const row = reinterpret_cast<float*>(results + outputs_);
    std::fill_n(results, outputs_, 0);
    for (int64_t pixel = 0; pixel * channels_ < outputs_; ++pixel) {
      const auto x = static_cast<int>(pixel % x_.outputs);
      const auto y = static_cast<int>(pixel / x_.outputs % y_.outputs);
      const int64_t top = pixel / x_.outputs / y_.outputs * y_.inputs;
      const Span down = y_.inputs_of({y, y + 1});
      const Span across = x_.inputs_of({x, x + 1});
      double* const sums = results + pixel * channels_;
      for (int line = down.begin; line < down.end; ++line) {
        input_.read(arguments.inputs[0],
                    {((top + line) * x_.inputs + across.begin) * channels_, across.size() * channels_}, row);
        for (const float* values = row; values < row + across.size() * channels_; values += channels_) {
          for (int64_t c = 0; c < channels_; ++c) sums[c] += squares_ ? double{values[c]} * values[c] : values[c];
        }
      }
      finish(sums, static_cast<double>(down.size()) * across.size());
    }
    output_.write(results, outputs_, arguments.outputs[0]);
  }

 private:
  void finish(double* sums, double present) const {
    const double count = counts_padding_ ? static_cast<double>(y_.size) * x_.size : present;
    for (int64_t c = 0; c < channels_; ++c) {
      const double mean = (sums[c] + (count - present) * padding_) / count;
      sums[c] = squares_ ? std::sqrt(mean) : mean;
    }
  }

  Sliding y_, x_;
  int64_t channels_;
  int64_t outputs_;
  bool squares_;
  bool counts_padding_;
  double padding_;
  Decoder input_;
  Encoder output_;
};

}  // namespace

bool is_long_average(const ir::Op& op) {
  const ir::Pool& pool = *op.as<ir::Pool>();
  const ir::Tensor& input = op.input();
  if (pool.kind != ir::Pool::Kind::kAverage || is_one_of(input.type, DType::kFloat32, DType::kFloat16)) return false;
  const int64_t terms = int64_t{std::min(pool.y.size, input.shape[1])} * std::min(pool.x.size, input.shape[2]);
  // Rounding adds half a unit for each term.
  return terms > std::numeric_limits<int32_t>::max() / (input.type == DType::kInt16 ? 32769 : 256);
}

std::unique_ptr<Step> compile_exact_pool(const ir::Op& op, bool counts_padding) {
  return std::make_unique<ExactPool>(op, counts_padding);
}

}  // namespace fastlite::steps
