// The operators that are a builtin operator under another name, or nearly so.

#include <utility>

#include "base/error.h"
#include "flex/expansion.h"
#include "flex/rule.h"
#include "flex/rules/formulas.h"

namespace fastlite::flex {
namespace {

// An attribute, and the builtin option that takes its value.
struct Passed {
  Passed(const char* same) : attribute(same), option(same) {}
  Passed(const char* attribute, const char* option) : attribute(attribute), option(option) {}
  std::string_view attribute;
  std::string_view option;
};

// The rule of an operator whose twin has the same operands.
struct Twin {
  std::string_view builtin;
  std::vector<Passed> passed{};
  Options defaults{};                       // where TensorFlow's differ from the format's
  std::vector<std::string_view> ignored{};  // the operands tell the same, or the twin satisfies either value

  void operator()(Expansion& node) const {
    Options options = defaults;
    for (const auto& [attribute, option] : passed) {
      auto value = node.attributes().option(attribute);
      if (!value) continue;
      std::erase_if(options, [field = option](const model::Option& other) { return other.field == field; });
      options.push_back({option, std::move(*value)});
    }
    for (const std::string_view attribute : ignored) node.attributes().ignore(attribute);
    node.add(builtin, node.inputs(), node.outputs(), options);
  }
};

Twin reduction(std::string_view builtin) { return {builtin, {"keep_dims"}}; }
Twin seeded(std::string_view builtin) { return {builtin, {"seed", "seed2"}}; }
// Shapes that do not broadcast are an error, even where TensorFlow would call them unequal.
Twin equality(std::string_view builtin) { return {.builtin = builtin, .ignored = {"incompatible_shape_error"}}; }

void identity(Expansion& node) { node.give(node.inputs()); }

void convert(Expansion& node) {
  // Only a float that loses bits can be truncated.
  const bool narrows = is_one_of(node.output().type(), DType::kFloat16, DType::kBFloat16, DType::kFloat32) &&
                       element_bits(node.output().type()) <= element_bits(node.input(0).type());
  Attributes::require(!node.attributes().boolean("Truncate") || !narrows, "Truncate");
  Twin{"CAST"}(node);
}

template <bool kToSpace>
void move_depth(Expansion& node) {
  node.attributes().choice("data_format", {"NHWC"});
  Twin{kToSpace ? "DEPTH_TO_SPACE" : "SPACE_TO_DEPTH", {"block_size"}}(node);
}

int64_t constant_axis(Expansion& node, Value axis) {
  const std::optional<int64_t> value = node.draft().integer(axis.tensor);
  FL_CHECK(value, "an axis that is not a constant is not supported");
  return *value;
}

template <bool kAxisFirst>
void concatenate(Expansion& node) {
  Values parts = node.inputs();
  FL_CHECK(parts.size() > 1, "it has nothing to join");
  const auto axis = kAxisFirst ? parts.begin() : parts.end() - 1;
  const Options options{{"axis", constant_axis(node, *axis)}};
  parts.erase(axis);
  node.add("CONCATENATION", parts, node.outputs(), options);
}

void gather(Expansion& node) {
  node.add("GATHER", {node.input(0), node.input(1)}, node.outputs(),
           {{"axis", constant_axis(node, node.input(2))}, {"batch_dims", node.attributes().integer("batch_dims", 0)}});
}

// TensorFlow takes a scalar for a vector of one size, and the twin does not.
void reshape_to(Expansion& node) {
  const Value sizes = node.input(1);
  const bool is_vector = node.tensor(sizes).shape.rank() == 1;
  node.give({reshape(node.input(0), is_vector ? sizes : reshape(sizes, node.vector({-1})))});
}

void add_bias(Expansion& node) {
  Value bias = node.input(1);
  if (node.attributes().choice("data_format", {"NHWC", "NCHW"}) == "NCHW") {
    const Value ones = node.op("FILL", {as_vector(rank_of(node.input(0)) - 2), node.scalar(1)});
    bias = reshape(bias, join({node.vector({-1}), ones}));
  }
  node.give({node.input(0) + bias});
}

void resize_bilinear(Expansion& node) {
  node.add("RESIZE_BILINEAR", {cast(node.input(0), DType::kFloat32), node.input(1)}, node.outputs(),
           resize_options(node));
}

// The twins always pad their results, and count the valid ones in their last output. They drop a box whose overlap
// equals the threshold, where TensorFlow keeps it; and when it lowers scores, it ignores the threshold.
template <int kVersion>
void suppress(Expansion& node) {
  node.expect_inputs(kVersion == 5 ? 6 : 5);
  Values operands = node.inputs();
  Value& overlap = operands[3];
  overlap = overlap * (1 + 0x1p-23) + 0x1p-126;
  if (kVersion == 5) overlap = select(compare("GREATER", operands[5], 0), like(overlap, 2), overlap);
  Values results{node.temporary(DType::kInt32), node.temporary(DType::kInt32)};
  if (kVersion == 5) results.insert(results.begin() + 1, node.temporary(DType::kFloat32));
  node.add(kVersion == 5 ? "NON_MAX_SUPPRESSION_V5" : "NON_MAX_SUPPRESSION_V4", operands, results);
  if (!node.attributes().boolean("pad_to_max_output_size")) {
    for (size_t i = 0; i + 1 < results.size(); ++i) {
      results[i] = node.op("SLICE", {results[i], node.vector({0}), as_vector(results.back())});
    }
  }
  if (kVersion == 3) results.pop_back();
  node.give(results);
}

// These two also apply to lists, in the gradient of a loop.
void add_all(Expansion& node) {
  if (node.input(0).type() == DType::kVariant) return node.add_kernel("FlexAddLists", node.inputs(), node.outputs());
  Value total = node.input(0);
  for (const Value term : node.inputs(1)) total = total + term;
  node.give({total});
}

void zeros_like(Expansion& node) {
  if (node.input(0).type() == DType::kVariant) return node.add_kernel("FlexZeroList", node.inputs(), node.outputs());
  Twin{"ZEROS_LIKE"}(node);
}

const Twin kBatchMatMul{"BATCH_MATMUL", {"adj_x", "adj_y"}};

const bool kRegistered = add_rules(
    "Builtin twins",
    {
        {"Abs", Twin{"ABS"}},
        {"Add", Twin{"ADD"}},
        {"AddN", add_all},
        {"AddV2", Twin{"ADD"}},
        {"All", reduction("REDUCE_ALL")},
        {"Any", reduction("REDUCE_ANY")},
        {"ArgMax", Twin{"ARG_MAX"}},
        {"ArgMin", Twin{"ARG_MIN"}},
        {"AssignVariableOp", Twin{.builtin = "ASSIGN_VARIABLE", .ignored = {"validate_shape"}}},
        {"Atan2", Twin{"ATAN2"}},
        {"BatchMatMul", kBatchMatMul},
        {"BatchMatMulV2", kBatchMatMul},
        {"BatchMatMulV3", kBatchMatMul},
        {"BatchToSpaceND", Twin{"BATCH_TO_SPACE_ND"}},
        {"BiasAdd", add_bias},
        {"BiasAddV1", add_bias},
        {"Bitcast", Twin{"BITCAST"}},
        {"BitwiseAnd", Twin{"STABLEHLO_AND"}},
        {"BitwiseXor", Twin{"BITWISE_XOR"}},
        {"BroadcastArgs", Twin{"BROADCAST_ARGS"}},
        {"BroadcastTo", Twin{"BROADCAST_TO"}},
        {"Bucketize", Twin{"BUCKETIZE", {"boundaries"}}},
        {"Cast", convert},
        {"Ceil", Twin{"CEIL"}},
        {"ComplexAbs", Twin{"COMPLEX_ABS"}},
        {"Concat", concatenate<true>},
        {"ConcatV2", concatenate<false>},
        {"Cos", Twin{"COS"}},
        {"Cumsum", Twin{"CUMSUM", {"exclusive", "reverse"}}},
        {"DepthToSpace", move_depth<true>},
        {"Div", Twin{"DIV"}},
        {"Elu", Twin{"ELU"}},
        {"Equal", equality("EQUAL")},
        {"Exp", Twin{"EXP"}},
        {"ExpandDims", Twin{"EXPAND_DIMS"}},
        {"Fill", Twin{"FILL"}},
        {"Floor", Twin{"FLOOR"}},
        {"FloorDiv", Twin{"FLOOR_DIV"}},
        {"FloorMod", Twin{"FLOOR_MOD"}},
        {"Gather", Twin{"GATHER"}},
        {"GatherNd", Twin{"GATHER_ND"}},
        {"GatherV2", gather},
        {"Greater", Twin{"GREATER"}},
        {"GreaterEqual", Twin{"GREATER_EQUAL"}},
        {"Identity", identity},
        {"IdentityN", identity},
        {"Imag", Twin{"IMAG"}},
        {"LRN", Twin{"LOCAL_RESPONSE_NORMALIZATION",
                     {{"depth_radius", "radius"}, "bias", "alpha", "beta"},
                     {{"radius", int64_t{5}}, {"bias", 1.0F}, {"alpha", 1.0F}, {"beta", 0.5F}}}},
        {"LeakyRelu", Twin{"LEAKY_RELU", {"alpha"}, {{"alpha", 0.2F}}}},
        {"Less", Twin{"LESS"}},
        {"LessEqual", Twin{"LESS_EQUAL"}},
        {"Log", Twin{"LOG"}},
        {"LogSoftmax", Twin{"LOG_SOFTMAX"}},
        {"LogicalAnd", Twin{"LOGICAL_AND"}},
        {"LogicalNot", Twin{"LOGICAL_NOT"}},
        {"LogicalOr", Twin{"LOGICAL_OR"}},
        {"MatMul", Twin{"BATCH_MATMUL", {{"transpose_a", "adj_x"}, {"transpose_b", "adj_y"}}}},
        {"MatrixDiag", Twin{"MATRIX_DIAG"}},
        {"MatrixSetDiag", Twin{"MATRIX_SET_DIAG"}},
        {"Max", reduction("REDUCE_MAX")},
        {"Maximum", Twin{"MAXIMUM"}},
        {"Mean", reduction("MEAN")},
        {"Min", reduction("REDUCE_MIN")},
        {"Minimum", Twin{"MINIMUM"}},
        {"MirrorPad", Twin{"MIRROR_PAD", {"mode"}}},
        {"Mul", Twin{"MUL"}},
        {"Multinomial", seeded("MULTINOMIAL")},
        {"Neg", Twin{"NEG"}},
        {"NonMaxSuppressionV3", suppress<3>},
        {"NonMaxSuppressionV4", suppress<4>},
        {"NonMaxSuppressionV5", suppress<5>},
        {"NotEqual", equality("NOT_EQUAL")},
        {"OneHot", Twin{"ONE_HOT", {"axis"}, {{"axis", int64_t{-1}}}}},
        {"Pack", Twin{"PACK", {{"N", "values_count"}, "axis"}}},
        {"Pad", Twin{"PAD"}},
        {"PadV2", Twin{"PADV2"}},
        {"Pow", Twin{"POW"}},
        {"Prod", reduction("REDUCE_PROD")},
        {"RFFT2D", Twin{"RFFT2D"}},
        {"RandomStandardNormal", seeded("RANDOM_STANDARD_NORMAL")},
        {"RandomUniform", seeded("RANDOM_UNIFORM")},
        {"Range", Twin{"RANGE"}},
        {"Rank", Twin{"RANK"}},
        {"ReadVariableOp", Twin{"READ_VARIABLE"}},
        {"Real", Twin{"REAL"}},
        {"RealDiv", Twin{"DIV"}},
        {"Relu", Twin{"RELU"}},
        {"Relu6", Twin{"RELU6"}},
        {"Reshape", reshape_to},
        {"ResizeBilinear", resize_bilinear},
        {"ResizeNearestNeighbor", Twin{"RESIZE_NEAREST_NEIGHBOR", {"align_corners", "half_pixel_centers"}}},
        {"ReverseSequence", Twin{"REVERSE_SEQUENCE", {"seq_dim", "batch_dim"}}},
        {"ReverseV2", Twin{"REVERSE_V2"}},
        {"RightShift", Twin{"RIGHT_SHIFT"}},
        {"Rint", Twin{"ROUND"}},
        {"Round", Twin{"ROUND"}},
        {"Rsqrt", Twin{"RSQRT"}},
        {"ScatterNd", Twin{"SCATTER_ND"}},
        {"SegmentSum", Twin{"SEGMENT_SUM"}},
        {"Select", Twin{"SELECT"}},
        {"SelectV2", Twin{"SELECT_V2"}},
        {"Shape", Twin{"SHAPE"}},
        {"Sigmoid", Twin{"LOGISTIC"}},
        {"Sign", Twin{"SIGN"}},
        {"Sin", Twin{"SIN"}},
        {"Slice", Twin{"SLICE"}},
        {"Snapshot", identity},
        {"Softmax", Twin{"SOFTMAX", {}, {{"beta", 1.0F}}}},
        {"SpaceToBatchND", Twin{"SPACE_TO_BATCH_ND"}},
        {"SpaceToDepth", move_depth<false>},
        {"SparseToDense", Twin{"SPARSE_TO_DENSE"}},
        {"Split", Twin{"SPLIT", {{"num_split", "num_splits"}}}},
        {"SplitV", Twin{"SPLIT_V", {{"num_split", "num_splits"}}}},
        {"Sqrt", Twin{"SQRT"}},
        {"Square", [](Expansion& node) { node.give({node.input(0) * node.input(0)}); }},
        {"SquaredDifference", Twin{"SQUARED_DIFFERENCE"}},
        {"Squeeze", Twin{"SQUEEZE", {"squeeze_dims"}}},
        {"StopGradient", identity},
        {"StridedSlice",
         Twin{"STRIDED_SLICE", {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}}},
        {"Sub", Twin{"SUB"}},
        {"Sum", reduction("SUM")},
        {"Tanh", Twin{"TANH"}},
        {"Tile", Twin{"TILE"}},
        {"TopKV2", Twin{.builtin = "TOPK_V2", .ignored = {"sorted"}}},
        {"Transpose", Twin{"TRANSPOSE"}},
        {"Unique", Twin{"UNIQUE"}},
        {"Unpack", Twin{"UNPACK", {"num", "axis"}}},
        {"UnsortedSegmentMax", Twin{"UNSORTED_SEGMENT_MAX"}},
        {"UnsortedSegmentMin", Twin{"UNSORTED_SEGMENT_MIN"}},
        {"UnsortedSegmentProd", Twin{"UNSORTED_SEGMENT_PROD"}},
        {"UnsortedSegmentSum", Twin{"UNSORTED_SEGMENT_SUM"}},
        {"VarHandleOp",
         Twin{"VAR_HANDLE", {"container", "shared_name"}, {}, {"shape", "allowed_devices", "debug_name"}}},
        {"Where", Twin{"WHERE"}},
        {"ZerosLike", zeros_like},
    });

}  // namespace
}  // namespace fastlite::flex
