#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "compute/elementwise/random_bits.h"
#include "core/context.h"
#include "kernels/support/checks.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

// A node's Philox generator, whose position is kept in the State.
class Generator {
 public:
  explicit Generator(const Node& node)
      : slot_(node.context().state.slot(text("random:", node.subgraph_index(), ":", node.index()))),
        // LiteRT keeps only 32 bits of each seed.
        seed_(static_cast<int32_t>(node.options().integer("seed"))),
        seed2_(static_cast<int32_t>(node.options().integer("seed2"))) {}

  // Writes `count` words, and moves on by `blocks` of four.
  void draw(uint32_t* words, size_t count, uint64_t blocks) {
    const bool seeded = slot_.assigned && slot_.value.type == DType::kUInt64 && slot_.value.shape == Shape{3};
    Tensor& value = slot_.write(DType::kUInt64);
    if (!seeded) {
      value.resize({3});
      const bool unspecified = seed_ == 0 && seed2_ == 0;
      *value.as<Position>() = {unspecified ? entropy() : seed_, unspecified ? entropy() : seed2_, 0};
    }
    Position& position = *value.as<Position>();
    compute::philox_bits(position.key, position.stream, position.counter, words, count);
    position.counter += blocks;
  }

 private:
  struct Position {
    uint64_t key, stream, counter;
  };

  static uint64_t entropy() {
    std::random_device device;
    return std::uniform_int_distribution<uint64_t>()(device);
  }

  State::Slot& slot_;
  uint64_t seed_;
  uint64_t seed2_;
};

using compute::unit_float;

// In [0, 1), from the low bits.
double unit_double(uint32_t high, uint32_t low) {
  return static_cast<double>(int64_t{high & 0xFFFFF} << 32 | low) * 0x1p-52;
}

class RandomTensor final : public Kernel {
 public:
  RandomTensor(const Node& node, bool normal) : generator_(node), normal_(normal) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_type(node.input(), {DType::kInt32, DType::kInt64}, "the shape");
    expect_rank(node.input(), 1, "the shape");
    expect_type(node.output(), {DType::kFloat32}, "the output");
    if (node.require_values({0})) node.output().shape = Shape(node.input().integers());
  }

  void prepare(Node& node) override { node.request_scratch(node.output().bytes + sizeof(uint32_t)); }

  void eval(Node& node) override {
    const std::span<float> values = node.output().values<float>();
    auto* words = steps::area<uint32_t>(node.scratch(), 0);
    generator_.draw(words, round_up(values.size(), 2), divide_up(values.size(), 4));
    if (!normal_) {
      std::transform(words, words + values.size(), values.begin(), unit_float);
      return;
    }
    // The Box-Muller transform.
    for (size_t i = 0; i < values.size(); i += 2) {
      const float radius = std::sqrt(-2 * std::log(std::max(unit_float(words[i]), 1e-7F)));
      const auto angle = static_cast<float>(2 * std::numbers::pi * unit_float(words[i + 1]));
      const float sine = std::sin(angle);
      const float cosine = std::cos(angle);
      values[i] = radius * sine;
      if (i + 1 < values.size()) values[i + 1] = radius * cosine;
    }
  }

 private:
  Generator generator_;
  bool normal_;
};

class Multinomial final : public Kernel {
 public:
  explicit Multinomial(const Node& node) : generator_(node) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& logits = node.input(0);
    expect_type(logits, {DType::kFloat32}, "the logit tensor");
    expect_rank(logits, 2, "the logit tensor");
    FL_CHECK(logits.shape[1] > 0, "the logits have shape ", logits.shape, ", with no class to choose");
    expect_type(node.output(), {DType::kInt32, DType::kInt64}, "the output");
    if (node.require_values({1})) node.output().shape = {logits.shape[0], node.input(1).integer()};
  }

  void prepare(Node& node) override {
    steps::ScratchLayout layout;
    words_ = layout.add(steps::made_up(DType::kUInt64, node.output().shape));
    totals_ = layout.add(steps::made_up(DType::kFloat64, {node.input().shape[1]}));
    node.request_scratch(layout.bytes());
  }

  void eval(Node& node) override {
    const Tensor& output = node.output();
    const int64_t rows = output.shape[0];
    const int64_t samples = output.shape[1];
    const size_t classes = node.input().shape[1];
    auto* words = steps::area<uint32_t>(node.scratch(), words_);
    // TensorFlow reserves this many blocks for a call, far more than it uses.
    generator_.draw(words, rows * samples * 2, rows * round_up(samples, 4) * 512);
    const std::span totals(steps::area<double>(node.scratch(), totals_), classes);
    for (int64_t row = 0; row < rows; ++row) {
      accumulate({node.input().as<float>() + row * classes, classes}, totals);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        const double target = unit_double(words[2 * i], words[2 * i + 1]) * totals.back();
        const int64_t chosen = std::ranges::upper_bound(totals, target) - totals.begin();
        if (output.type == DType::kInt64) {
          output.as<int64_t>()[i] = chosen;
        } else {
          output.as<int32_t>()[i] = static_cast<int32_t>(chosen);
        }
      }
    }
  }

 private:
  // Running sums of the odds. A logit that is not finite has none.
  static void accumulate(std::span<const float> logits, std::span<double> totals) {
    float largest = std::numeric_limits<float>::lowest();
    for (const float logit : logits) largest = std::isfinite(logit) ? std::max(largest, logit) : largest;
    double total = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
      if (std::isfinite(logits[i])) total += std::exp(double{logits[i]} - largest);
      totals[i] = total;
    }
  }

  Generator generator_;
  size_t words_ = 0;
  size_t totals_ = 0;
};

// Its state is an operand: the key, the counter and, for Philox, perhaps the counter's upper half.
class BitGenerator final : public Kernel {
 public:
  explicit BitGenerator(const Node& node) : threefry_(node.options().enumerator("algorithm") == "THREEFRY") {}

  void infer(Node& node) override {
    node.expect_counts(1, 2);
    const Tensor& state = node.input();
    expect_type(state, {DType::kUInt64}, "the state");
    if (threefry_ || state.shape != Shape{3}) expect_shape(state, {2}, "the state");
    expect_same_type(state, node.output(0));
    expect_type(node.output(1), {DType::kInt32, DType::kInt64, DType::kUInt32, DType::kUInt64}, "the output");
    node.output(0).shape = state.shape;
    node.output(1).shape = node.output(1).source->shape;
  }

  void eval(Node& node) override {
    node.output(0).assign(node.input());
    const std::span<uint64_t> state = node.output(0).values<uint64_t>();
    auto* words = node.output(1).as<uint32_t>();
    const size_t count = node.output(1).bytes / sizeof(uint32_t);
    state[1] = threefry_ ? compute::threefry_bits(state[0], state[1], words, count)
                         : compute::philox_bits(state[0], state[state.size() == 3 ? 2 : 0], state[1], words, count);
  }

 private:
  bool threefry_;
};

constexpr KernelTraits kTraits{.types = "float32", .stateful = true};
const bool kRegistered =
    register_kernel<RandomTensor, false>("RANDOM_UNIFORM", kTraits) &&
    register_kernel<RandomTensor, true>("RANDOM_STANDARD_NORMAL", kTraits) &&
    register_kernel<Multinomial>("MULTINOMIAL", kTraits) &&
    register_kernel<BitGenerator>("STABLEHLO_RNG_BIT_GENERATOR", {.types = "int32 int64 uint32 uint64"});

}  // namespace
}  // namespace fastlite::kernels
