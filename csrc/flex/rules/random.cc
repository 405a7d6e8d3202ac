// Random numbers beyond the builtin operators'. The stateless ones, which dropout uses, give TensorFlow's values.

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>

#include "compute/elementwise/random_bits.h"
#include "flex/expansion.h"
#include "flex/rule.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

// TensorFlow's numbers for the one generator that it has on CPUs, and for leaving the choice to it.
constexpr int kPhilox = 1;
constexpr int kAnyGenerator = 3;

// Scrambles two seeds into a key and a counter.
class KeyAndCounter final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 2);
    kernels::expect_indices(node.input(), 2, "the seed");
    for (int i = 0; i < 2; ++i) {
      kernels::expect_type(node.output(i), {DType::kUInt64}, "an output");
      node.output(i).shape = {i + 1};
    }
  }

  void eval(Node& node) override {
    constexpr uint64_t kScramblingKey = 0x02461E293EC8F720;
    const steps::Indices seeds = kernels::indices_of(node.input());
    std::array<uint32_t, 4> words{};
    compute::philox_bits(kScramblingKey, seeds[1], seeds[0], words.data(), words.size());
    std::memcpy(node.output(0).data, words.data(), sizeof(uint64_t));
    node.output(1).as<uint64_t>()[0] = 0;
    std::memcpy(node.output(1).as<uint64_t>() + 1, &words[2], sizeof(uint64_t));
  }
};

// Floats in [0, 1), from a shape, a key, a counter and the generator's number.
class StatelessUniform final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(4, 1);
    for (int i = 1; i <= 2; ++i) {
      kernels::expect_type(node.input(i), {DType::kUInt64}, "a key or a counter");
      kernels::expect_shape(node.input(i), {i}, "a key or a counter");
    }
    kernels::expect_type(node.output(), {DType::kFloat32}, "the output");
    if (node.require_values({0})) node.output().shape = kernels::shape_from(node.input(0), "the shape");
  }

  void prepare(Node& node) override { node.request_scratch(node.output().bytes); }

  void eval(Node& node) override {
    const int64_t generator = node.input(3).integer();
    FL_CHECK(generator == kPhilox || generator == kAnyGenerator, "generator ", generator, " is not supported");
    const std::span<float> values = node.output().values<float>();
    const uint64_t* counter = node.input(2).as<uint64_t>();
    auto* words = reinterpret_cast<uint32_t*>(node.scratch());
    compute::philox_bits(*node.input(1).as<uint64_t>(), counter[1], counter[0], words, values.size());
    std::transform(words, words + values.size(), values.begin(), compute::unit_float);
  }
};

// The key, the counter and the generator for a seed.
Values stream_of(Value seed) {
  Expansion& node = *seed.owner;
  Values stream{node.temporary(DType::kUInt64), node.temporary(DType::kUInt64)};
  node.add_kernel("FlexKeyAndCounter", {seed}, stream);
  stream.push_back(node.scalar(kPhilox));
  return stream;
}

Value uniform(Value sizes, const Values& stream) {
  Values operands = stream;
  operands.insert(operands.begin(), sizes);
  return sizes.owner->kernel(DType::kFloat32, "FlexStatelessUniform", operands);
}

// The Box-Muller transform.
Value normal(Value sizes, const Values& stream) {
  Expansion& node = *sizes.owner;
  const Value count = as_vector(product_of(cast(sizes, DType::kInt32)));
  const Value pairs = uniform(join({(count + 1) / node.scalar(2), node.vector({2})}), stream);
  const auto column = [&](int index) {
    return node.op("GATHER", {pairs, node.vector({index})}, {{"axis", int64_t{1}}});
  };
  const Value radius = apply("SQRT", apply("LOG", node.op("MAXIMUM", {column(0), like(pairs, 1e-7)})) * -2);
  const Value angle = column(1) * (2 * std::numbers::pi);
  const Value both =
      node.op("CONCATENATION", {apply("SIN", angle), apply("COS", angle)}, {{"axis", int64_t{1}}}) * radius;
  return reshape(node.op("SLICE", {reshape(both, node.vector({-1})), node.vector({0}), count}), sizes);
}

template <Value (*kDraw)(Value, const Values&)>
void from_seed(Expansion& node) {
  node.give({kDraw(node.input(0), stream_of(node.input(1)))});
}

template <Value (*kDraw)(Value, const Values&)>
void from_stream(Expansion& node) {
  node.give({kDraw(node.input(0), node.inputs(1))});
}

void give_stream(Expansion& node) {
  Values stream = stream_of(node.input(0));
  if (node.outputs().size() == 2) stream.pop_back();
  node.give(stream);
}

// Each comes from two floats, which have 46 random bits between them.
void uniform_integers(Expansion& node) {
  const Options seeds{{"seed", node.attributes().integer("seed", 0)}, {"seed2", node.attributes().integer("seed2", 0)}};
  const Value sizes = join({node.vector({2}), cast(node.input(0), DType::kInt32)});
  const Value halves = cast(node.op(DType::kFloat32, "RANDOM_UNIFORM", {sizes}, seeds), DType::kFloat64);
  const Value fraction =
      node.op("GATHER", {halves, node.scalar(0)}) + node.op("GATHER", {halves, node.scalar(1)}) * 0x1p-23;
  const Value count = cast(node.input(2), DType::kFloat64) - cast(node.input(1), DType::kFloat64);
  node.give({cast(cast(fraction * count, DType::kInt64) + cast(node.input(1), DType::kInt64), node.input(1).type())});
}

constexpr KernelTraits kTraits{.types = "int32 int64 uint64", .custom = true};
const bool kRegistered =
    register_kernel<KeyAndCounter>("FlexKeyAndCounter", kTraits) &&
    register_kernel<StatelessUniform>("FlexStatelessUniform", kTraits) &&
    add_rules("Random numbers", {{"RandomUniformInt", uniform_integers},
                                 {"StatelessRandomGetAlg", [](Expansion& node) { node.give({node.scalar(kPhilox)}); }},
                                 {"StatelessRandomGetKeyCounter", give_stream},
                                 {"StatelessRandomGetKeyCounterAlg", give_stream},
                                 {"StatelessRandomNormal", from_seed<normal>},
                                 {"StatelessRandomNormalV2", from_stream<normal>},
                                 {"StatelessRandomUniform", from_seed<uniform>},
                                 {"StatelessRandomUniformV2", from_stream<uniform>}});

}  // namespace
}  // namespace fastlite::flex
