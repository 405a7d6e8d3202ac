#include <algorithm>
#include <numeric>

#include "compute/elementwise/elementwise.h"
#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::kernels {
namespace {

using enum BinaryKind;

struct BinaryOperator {
  std::string_view name;
  BinaryKind kind;
  std::string_view types;
  bool has_activation = false;
};

constexpr std::string_view kNumbers = "float32 float16 bfloat16 float64 int8 uint8 int16 int32 int64";
constexpr std::string_view kComparable = "float32 float16 bfloat16 float64 int8 uint8 int16 int32 int64 bool string";
constexpr std::string_view kAllReals =
    "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool";
constexpr std::string_view kBits = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool";

constexpr BinaryOperator kOperators[] = {
    {"ADD", kAdd, kNumbers, true},
    {"SUB", kSub, kNumbers, true},
    {"MUL", kMul, "float32 float16 bfloat16 float64 int8 uint8 int16 int32 uint32 int64 complex64", true},
    {"DIV", kDiv, kNumbers, true},
    {"MAXIMUM", kMaximum, kNumbers},
    {"MINIMUM", kMinimum, kNumbers},
    {"SQUARED_DIFFERENCE", kSquaredDifference, "float32 float16 bfloat16 float64 int8 uint8 int16 int32"},
    {"POW", kPow, "float32 float16 bfloat16 float64 int32"},
    {"PRELU", kPRelu, "float32 float16 bfloat16 int8 uint8 int16"},
    {"FLOOR_DIV", kFloorDiv, "float32 float64 int8 int16 int32 int64"},
    {"FLOOR_MOD", kFloorMod, "float32 float64 int8 int16 int32 int64"},
    {"ATAN2", kAtan2, "float32 float16 bfloat16 float64"},
    {"EQUAL", kEqual, kComparable},
    {"NOT_EQUAL", kNotEqual, kComparable},
    {"LESS", kLess, kNumbers},
    {"LESS_EQUAL", kLessEqual, kNumbers},
    {"GREATER", kGreater, kNumbers},
    {"GREATER_EQUAL", kGreaterEqual, kNumbers},
    {"LOGICAL_AND", kAnd, "bool"},
    {"LOGICAL_OR", kOr, "bool"},
    {"BITWISE_XOR", kXor, kBits},
    {"RIGHT_SHIFT", kShiftRight, "int8 uint8 int16 uint16 int32 uint32"},
    {"STABLEHLO_ADD", kAdd, kAllReals},
    {"STABLEHLO_MULTIPLY", kMul, kAllReals},
    {"STABLEHLO_MAXIMUM", kMaximum, kAllReals},
    {"STABLEHLO_MINIMUM", kMinimum, kAllReals},
    {"STABLEHLO_AND", kAnd, kBits},
    {"STABLEHLO_SHIFT_LEFT", kShiftLeft, "int8 int16 int32"},
};

class Binary final : public LoweredKernel {
 public:
  explicit Binary(const BinaryOperator& row) : row_(row) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& a = node.input(0);
    const Tensor& b = node.input(1);
    Tensor& output = node.output();
    expect_listed_type(a, row_.types, "the first input");
    // Like weights, the slopes of 16-bit activations have 8 bits.
    if (row_.kind != kPRelu || a.type != DType::kInt16 || b.type != DType::kInt8) expect_same_type(a, b);
    // Some old files leave a quantized result labelled as float32.
    if (output.type == DType::kFloat32 && output.quantized() && a.quantized()) output.type = a.type;
    if (compute::is_comparison(row_.kind)) {
      expect_type(output, {DType::kBool}, "the output");
      expect_all_or_none_quantized({&a, &b});
    } else {
      // An LSTM's last gate multiplies two int16 tensors into one of 8 bits.
      const bool narrows = row_.kind == kMul && a.type == DType::kInt16 && is_8bit(output.type) && a.quantized();
      if (!narrows) expect_same_type(a, output);
      if (row_.kind <= kDiv || row_.kind == kSquaredDifference || row_.kind == kPRelu) {
        expect_all_or_none_quantized({&a, &b, &output});
      }
    }
    binary_ = {row_.kind, row_.has_activation ? fused_clamp(node) : FloatRange{}};
    if (row_.has_activation && row_.kind <= kSub && a.type == DType::kInt16) {
      binary_.shifts_int16 = node.options().present() && node.options().boolean("pot_scale_int16");
    }
    output.shape = broadcast(a.shape, b.shape);
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    if (node.input().type == DType::kString) return std::nullopt;
    return make_op(node, binary_, {0, 1});
  }

  void eval(Node& node) override { has_step() ? LoweredKernel::eval(node) : compare_strings(node); }

 private:
  // Strings are broadcast as their indices.
  void compare_strings(Node& node) const {
    std::vector<std::string_view> strings[2];
    std::vector<size_t> indices(kReadSlack);
    for (int i = 0; i < 2; ++i) {
      strings[i] = node.input(i).strings();
      indices.resize(std::max(indices.size(), strings[i].size() + kReadSlack));
    }
    std::iota(indices.begin(), indices.end(), size_t{0});
    const auto compare = compute::Map::from([&](compute::Map::Inputs inputs, void* output, size_t count) {
      const auto* a = static_cast<const size_t*>(inputs[0]);
      const auto* b = static_cast<const size_t*>(inputs[1]);
      for (size_t i = 0; i < count; ++i) {
        static_cast<bool*>(output)[i] = (strings[0][a[i]] == strings[1][b[i]]) == (row_.kind == kEqual);
      }
    });
    const steps::Broadcast::Operand operands[] = {{node.input(0).shape, sizeof(size_t)},
                                                  {node.input(1).shape, sizeof(size_t)}};
    const void* const data[] = {indices.data(), indices.data()};
    steps::BroadcastMap(compare, operands, node.output().shape, sizeof(bool), steps::kCostlyGrain)
        .run(data, node.output().data, node.pool());
  }

  const BinaryOperator& row_;
  ir::Binary binary_{};
};

const bool kRegistered = register_table<Binary, kOperators>();

}  // namespace
}  // namespace fastlite::kernels
