// A mixture of experts. Each token goes through a few gated MLPs, whose results are summed with its routing weights.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "compute/elementwise/elementwise.h"
#include "compute/reduction/wide_dot.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "model/custom_options.h"
#include "steps/general/decoder.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

using enum DType;
using steps::area;
using steps::InnerStep;
using steps::made_up;

// One matrix for each expert, stored as [outputs, experts, depth]. Integer ones have scales for equal blocks of a row.
// They stay as they are stored, since a token needs few of them.
class Projection {
 public:
  Projection() = default;
  Projection(const Tensor& weights, const Tensor* scales, DType type, const Shape& shape)
      : weights_(&weights),
        scales_(scales),
        outputs_(shape[0]),
        experts_(shape[1]),
        depth_(shape[2]),
        decoder_(made_up(type, shape), steps::Decoder::Unit::kReal) {
    // Pairs of int4 may be labelled as bytes.
    expect_type(weights, {type, type == kInt4 ? kInt8 : type}, "a tensor of weights");
    FL_CHECK(bytes_of(weights) == byte_size(type, shape), "weights of shape ", weights.shape, " are not ", shape,
             " of ", type);
    if (scales == nullptr) return;
    expect_type(*scales, {kFloat32}, "a tensor of scales");
    blocks_ = scales->elements() / shape.elements(0, 2);
    FL_CHECK(blocks_ > 0 && blocks_ <= depth_ && blocks_ * shape.elements(0, 2) == scales->elements(),
             "scales of shape ", scales->shape, " do not divide the rows of ", shape, " into blocks");
  }

  // Returns the bytes of scratch that `run` needs.
  size_t prepare(int64_t most_rows, int threads) {
    steps_.clear();
    size_t bytes = 0;
    const ir::Tensor matrix = made_up(kFloat32, {outputs_, depth_});
    for (int64_t rows = kFewestPackedRows; rows <= most_rows; rows *= 2) {
      const ir::Tensor input = made_up(kFloat32, {rows, depth_});
      const ir::Tensor output = made_up(kFloat32, {rows, outputs_});
      steps_.emplace_back(ir::Op{ir::FullyConnected{}, {&input, &matrix}, {&output}}, steps::Setup{.threads = threads});
      bytes = std::max(bytes, steps_.back().scratch_bytes());
    }
    decoded_bytes_ =
        round_up(std::max<int64_t>(steps_.empty() ? 0 : outputs_, threads) * depth_ * sizeof(float), kAlignment);
    return decoded_bytes_ + bytes;
  }

  // The input and the output have room for `rows`, rounded up to a power of two.
  void run(int expert, const float* input, int64_t rows, float* output, std::byte* scratch, ThreadPool& pool) const {
    auto* const decoded = reinterpret_cast<float*>(scratch);
    const bool packs = rows >= kFewestPackedRows;
    pool.split(outputs_, divide_up<int64_t>(1 << 14, depth_), [&](int64_t begin, int64_t end, int thread) {
      for (int64_t unit = begin; unit < end; ++unit) {
        float* const weights = decoded + (packs ? unit : thread) * depth_;
        decode(unit * experts_ + expert, weights);
        for (int64_t row = 0; row < rows && !packs; ++row) {
          output[row * outputs_ + unit] = static_cast<float>(compute::wide_dot(input + row * depth_, weights, depth_));
        }
      }
    });
    if (!packs) return;
    const InnerStep& step = steps_[std::bit_width(static_cast<uint64_t>(rows - 1) / kFewestPackedRows)];
    step.run({input, decoded}, output, scratch + decoded_bytes_, pool);
  }

 private:
  // Fewer rows do not repay packing an expert's matrix.
  static constexpr int64_t kFewestPackedRows = 4;

  void decode(int64_t row, float* weights) const {
    decoder_.read(weights_->data, {row * depth_, depth_}, weights);
    for (int64_t block = 0; block < blocks_; ++block) {
      const int64_t first = block * (depth_ / blocks_);
      const int64_t count = block + 1 < blocks_ ? depth_ / blocks_ : depth_ - first;
      compute::shift_and_scale(weights + first, count, 0, scales_->as<float>()[row * blocks_ + block]);
    }
  }

  const Tensor* weights_ = nullptr;
  const Tensor* scales_ = nullptr;
  int64_t outputs_ = 0;
  int64_t experts_ = 0;
  int64_t depth_ = 0;
  int64_t blocks_ = 0;
  steps::Decoder decoder_;
  std::vector<InnerStep> steps_;  // for 4, 8, 16... rows
  size_t decoded_bytes_ = 0;
};

// {tokens, routing weights, expert indices, gate, up, down, a scale for each expert}. Each of the three matrices is
// followed by its scales if it is of integers.
class Experts final : public Kernel {
 public:
  explicit Experts(const Node& node) {
    const model::CustomOptions options(node.source().custom_options);
    const Shape sizes{options.integer("num_experts"), options.integer("model_dim"), options.integer("hidden_dim")};
    experts_ = sizes[0];
    width_ = sizes[1];
    hidden_ = sizes[2];
    active_ = options.integer("num_active_experts");
    FL_CHECK(sizes.elements() > 0 && active_ > 0 && active_ <= experts_, "it has ", active_, " active experts of ",
             experts_, ", model_dim ", width_, " and hidden_dim ", hidden_);
    const std::string_view type = options.string("weight_type");
    FL_CHECK(type == "fp32" || type == "int8" || type == "int4", "the weight_type \"", type, "\" is not supported");
    type_ = type == "fp32" ? kFloat32 : type == "int8" ? kInt8 : kInt4;
    const std::string_view activation = options.string("activation", "gelu");
    FL_CHECK(activation == "gelu" || activation == "gelu_tanh", "the activation \"", activation, "\" is not supported");
    activation_ = compute::float_unary(activation == "gelu" ? UnaryKind::kGelu : UnaryKind::kGeluTanh);
  }

  void infer(Node& node) override {
    const int stride = type_ == kFloat32 ? 1 : 2;
    node.expect_counts(4 + 3 * stride, 1);
    const Tensor& input = node.input(0);
    const Tensor& expert_scales = node.input(node.input_count() - 1);
    expect_type(input, {kFloat32}, "the input");
    for (const Tensor* other : std::array<const Tensor*, 3>{&node.input(1), &expert_scales, &node.output()}) {
      expect_same_type(input, *other);
    }
    FL_CHECK(input.elements() % width_ == 0, "the input has shape ", input.shape, ", but model_dim is ", width_);
    routes_ = input.elements() / width_ * active_;
    expect_indices(node.input(2), routes_, "the list of experts");
    FL_CHECK(node.input(1).elements() == routes_ && expert_scales.elements() == experts_, "there are ",
             node.input(1).elements(), " routing weights and ", expert_scales.elements(),
             " scales of experts; expected ", routes_, " and ", experts_);
    for (int i = 0; i < 3; ++i) {
      const Shape shape = i < 2 ? Shape{hidden_, experts_, width_} : Shape{width_, experts_, hidden_};
      const int position = 3 + i * stride;
      projections_[i] = {node.input(position), stride == 2 ? &node.input(position + 1) : nullptr, type_, shape};
    }
    node.output().shape = input.shape;
  }

  void prepare(Node& node) override {
    batch_ = std::min<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(routes_ / active_)), kMostRows);
    steps::ScratchLayout layout;
    rows_ = layout.add(batch_ * width_ * sizeof(float));
    gates_ = layout.add(batch_ * hidden_ * sizeof(float));
    ups_ = layout.add(batch_ * hidden_ * sizeof(float));
    work_ = layout.bytes();
    size_t bytes = 0;
    for (Projection& each : projections_) bytes = std::max(bytes, each.prepare(batch_, node.pool().threads()));
    node.request_scratch(work_ + bytes);
  }

  void eval(Node& node) override {
    const steps::Indices chosen = indices_of(node.input(2));
    for (int64_t route = 0; route < routes_; ++route) {
      FL_CHECK(chosen[route] >= -experts_ && chosen[route] < experts_, "expert ", chosen[route],
               " does not exist; there are ", experts_);
    }
    std::ranges::fill(node.output().values<float>(), 0.0F);
    std::array<int64_t, kMostRows> routes;
    for (int expert = 0; expert < experts_; ++expert) {
      for (int64_t route = 0; route < routes_;) {
        size_t count = 0;
        for (; route < routes_ && std::cmp_less(count, batch_); ++route) {
          if (chosen[route] == expert || chosen[route] == expert - experts_) routes[count++] = route;
        }
        if (count > 0) run_expert(node, expert, {routes.data(), count});
      }
    }
  }

 private:
  static constexpr int64_t kMostRows = 256;

  void run_expert(const Node& node, int expert, std::span<const int64_t> routes) const {
    const auto count = std::ssize(routes);
    auto* const rows = area<float>(node.scratch(), rows_);
    auto* const gates = area<float>(node.scratch(), gates_);
    auto* const ups = area<float>(node.scratch(), ups_);
    std::byte* const work = node.scratch() + work_;
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(node.input(0).as<float>() + routes[i] / active_ * width_, width_, rows + i * width_);
    }
    // Stale rows could hold denormals, which are slow.
    std::fill(rows + count * width_, rows + std::bit_ceil(routes.size()) * width_, 0.0F);
    projections_[0].run(expert, rows, count, gates, work, node.pool());
    projections_[1].run(expert, rows, count, ups, work, node.pool());
    activation_.apply(gates, gates, count * hidden_);
    multiply_.apply(gates, ups, gates, count * hidden_);
    projections_[2].run(expert, gates, count, rows, work, node.pool());

    const float expert_scale = node.input(node.input_count() - 1).as<float>()[expert];
    for (int64_t i = 0; i < count; ++i) {
      const float weight = expert_scale * node.input(1).as<float>()[routes[i]];
      float* const output = node.output().as<float>() + routes[i] / active_ * width_;
      for (int64_t k = 0; k < width_; ++k) output[k] += weight * rows[i * width_ + k];
    }
  }

  int64_t experts_, active_, width_, hidden_;
  DType type_;
  compute::Map activation_;
  compute::Map multiply_ = compute::float_binary(BinaryKind::kMul);
  std::array<Projection, 3> projections_;
  int64_t routes_ = 0;
  int64_t batch_ = 1;
  size_t rows_ = 0, gates_ = 0, ups_ = 0, work_ = 0;  // offsets in the scratch
};

const bool kRegistered = register_kernel<Experts>("moe", {.types = "float32 hybrid", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
