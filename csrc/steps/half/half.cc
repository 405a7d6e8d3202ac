#include "steps/half/half.h"

#include <algorithm>
#include <vector>

#include "compute/simd/kernel_table.h"
#include "steps/elementwise/maps.h"
#include "steps/half/half_step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {
namespace {

// A depthwise convolution, or a max pool.
class Windows final : public half::HalfStep {
 public:
  explicit Windows(const half::Layer& layer) : HalfStep(layer, 0) {
    const ir::Op& op = layer.op;
    const auto* pool = op.as<ir::Pool>();
    y_ = pool != nullptr ? pool->y : op.as<ir::DepthwiseConv>()->y;
    x_ = pool != nullptr ? pool->x : op.as<ir::DepthwiseConv>()->x;
    if (pool != nullptr) return;
    weights_ = packed<std::vector<half::Half>>(op, 1, {}, [&] {
      return std::make_shared<std::vector<half::Half>>(half::to_halves(half::read_constant(op.input(1))));
    });
  }

 private:
  void compute_band(const Band& band) const override {
    const auto width = static_cast<int>(geometry_.x.outputs);
    for (auto row = static_cast<int>(band.rows.begin); row < band.rows.end; ++row) {
      const int top = y_.first(row);
      const int first = divide_up(std::max(-top, 0), y_.dilation);
      const int end =
          std::min(divide_up(std::max(static_cast<int>(geometry_.y.inputs) - top, 0), y_.dilation), y_.size);
      const half::Half* weights =
          weights_ ? weights_->data() + ptrdiff_t{first} * x_.size * geometry_.output_channels : nullptr;
      compute::kHalfKernels.slide(
          {band.input + (top + first * y_.dilation) * row_pitch_, y_.dilation * row_pitch_, end - first,
           static_cast<int>(geometry_.x.inputs), x_.size, x_.stride, x_.dilation, x_.before, weights},
          band.epilogue, {band.first_pixel + ptrdiff_t{row} * width, width});
    }
  }

  Window y_, x_;
  std::shared_ptr<const std::vector<half::Half>> weights_;
};

double product_cost(const ir::Op& op) {
  const auto* conv = op.as<ir::Conv>();
  const bool suits = (conv != nullptr && conv->groups == 1) || op.as<ir::FullyConnected>() != nullptr ||
                     op.as<ir::TransposeConv>() != nullptr;
  return suits ? 1 : compute::kUnsuited;
}

double winograd_cost(const ir::Op& op) {
  const auto is_plain = [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  const auto* conv = op.as<ir::Conv>();
  if (conv == nullptr || conv->groups > 1 || !is_plain(conv->y) || !is_plain(conv->x)) return compute::kUnsuited;
  const Shape& output = op.output().shape;
  const int channels = std::min(op.input().shape[3], output[3]);
  if (channels < compute::kHalfLanes) return compute::kUnsuited;
  // With fewer channels, the transforms cost more than the products that they save.
  return channels >= compute::kHalfPanel && std::min(output[1], output[2]) >= 4 ? 0 : 2;
}

double windows_cost(const ir::Op& op) {
  const auto* depthwise = op.as<ir::DepthwiseConv>();
  const auto* pool = op.as<ir::Pool>();
  const Shape& input = op.input().shape;
  const bool suits =
      (depthwise != nullptr && depthwise->multiplier == 1) ||
      (pool != nullptr && pool->kind == ir::Pool::Kind::kMax && pool->y.size <= input[1] && pool->x.size <= input[2]);
  return suits && input[3] >= compute::kHalfLanes ? 1 : compute::kUnsuited;
}

std::unique_ptr<Step> make_windows(const half::Layer& layer) { return std::make_unique<Windows>(layer); }

struct Entry {
  compute::KernelId id;
  double (*cost)(const ir::Op&);
  std::unique_ptr<Step> (*make)(const half::Layer&);
};

const compute::KernelTable<Entry> kKernels([] {
  if (compute::kHalfKernels.multiply == nullptr) return std::vector<Entry>();
  return std::vector<Entry>{{{"half/product", &compute::Cpu::fp16}, product_cost, half::make_product},
                            {{"half/winograd", &compute::Cpu::fp16}, winograd_cost, half::make_winograd},
                            {{"half/windows", &compute::Cpu::fp16}, windows_cost, make_windows}};
});

const Entry* select_kernel(const ir::Op& op) {
  return kKernels.select([&](const Entry& entry) { return entry.cost(op); });
}

}  // namespace

bool has_half_precision() { return !kKernels.entries().empty(); }

bool suits_half_precision(const ir::Op& op) {
  if (select_kernel(op) == nullptr || op.input().type != DType::kFloat32 || op.input().elements() == 0 ||
      op.output().elements() == 0) {
    return false;
  }
  if (op.as<ir::Pool>() != nullptr) return true;
  const ir::Tensor* bias = optional_bias(op);
  return is_float(op.input(1).type) && op.input(1).constant && (bias == nullptr || bias->constant);
}

std::unique_ptr<Step> compile_half(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  const Entry& entry = *select_kernel(op);
  const bool is_matrix = op.as<ir::FullyConnected>() != nullptr;
  return entry.make(
      {entry.id, op, is_matrix ? gemm::Geometry::of_matrix(op) : gemm::Geometry::of_images(op), setup, fusion});
}

}  // namespace fastlite::steps
