#include "model/schema.h"

#include "base/error.h"

namespace fastlite::model {
namespace {

using enum Kind;

constexpr Type named(Kind kind, std::span<const std::string_view> values) { return {kind, values}; }
constexpr Type table(const TableSchema& schema) { return {kTable, {}, &schema, 1}; }
constexpr Type one_of(std::span<const TableSchema> members) { return {kUnion, {}, members.data(), members.size()}; }
constexpr Type list(Type element) {
  element.is_list = true;
  return element;
}

// clang-format off
constexpr std::string_view kTensorType[] = {"FLOAT32", "FLOAT16", "INT32", "UINT8", "INT64", "STRING", "BOOL",
    "INT16", "COMPLEX64", "INT8", "FLOAT64", "COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16",
    "INT4", "BFLOAT16", "INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2"};
constexpr std::string_view kDimensionType[] = {"DENSE", "SPARSE_CSR"};
constexpr std::string_view kStablehloPrecisionConfig[] = {"DEFAULT", "HIGH", "HIGHEST"};
constexpr std::string_view kStablehloComparisonDirection[] = {"STABLEHLO_COMPARISON_DIRECTION_EQ",
    "STABLEHLO_COMPARISON_DIRECTION_NE", "STABLEHLO_COMPARISON_DIRECTION_GE", "STABLEHLO_COMPARISON_DIRECTION_GT",
    "STABLEHLO_COMPARISON_DIRECTION_LE", "STABLEHLO_COMPARISON_DIRECTION_LT"};
constexpr std::string_view kStablehloComparisonType[] = {"STABLEHLO_COMPARISON_TYPE_NOTYPE",
    "STABLEHLO_COMPARISON_TYPE_FLOAT", "STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER",
    "STABLEHLO_COMPARISON_TYPE_SIGNED", "STABLEHLO_COMPARISON_TYPE_UNSIGNED"};
constexpr std::string_view kRngAlgorithm[] = {"DEFAULT", "PHILOX", "THREEFRY"};
constexpr std::string_view kPadding[] = {"SAME", "VALID"};
constexpr std::string_view kActivationFunctionType[] = {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"};
constexpr std::string_view kLSHProjectionType[] = {"UNKNOWN", "SPARSE", "DENSE"};
constexpr std::string_view kFullyConnectedOptionsWeightsFormat[] = {"DEFAULT", "SHUFFLED4x16INT8"};
constexpr std::string_view kLSTMKernelType[] = {"FULL", "BASIC"};
constexpr std::string_view kCombinerType[] = {"SUM", "MEAN", "SQRTN"};
constexpr std::string_view kMirrorPadMode[] = {"REFLECT", "SYMMETRIC"};
constexpr std::string_view kReduceWindowFunction[] = {"UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL",
    "ANY"};
constexpr std::string_view kCustomOptionsFormat[] = {"FLEXBUFFERS"};

constexpr Field kConv2DOptions[] = {{0, "padding", named(kInt8, kPadding)}, {1, "stride_w", kInt32},
    {2, "stride_h", kInt32}, {3, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {4, "dilation_w_factor", kInt32, 1}, {5, "dilation_h_factor", kInt32, 1},
    {6, "quantized_bias_type", named(kInt8, kTensorType)}};
constexpr Field kDepthwiseConv2DOptions[] = {{0, "padding", named(kInt8, kPadding)}, {1, "stride_w", kInt32},
    {2, "stride_h", kInt32}, {3, "depth_multiplier", kInt32},
    {4, "fused_activation_function", named(kInt8, kActivationFunctionType)}, {5, "dilation_w_factor", kInt32, 1},
    {6, "dilation_h_factor", kInt32, 1}};
constexpr Field kConcatEmbeddingsOptions[] = {{0, "num_channels", kInt32},
    {1, "num_columns_per_channel", list(kInt32)}, {2, "embedding_dim_per_channel", list(kInt32)}};
constexpr Field kLSHProjectionOptions[] = {{0, "type", named(kInt8, kLSHProjectionType)}};
constexpr Field kPool2DOptions[] = {{0, "padding", named(kInt8, kPadding)}, {1, "stride_w", kInt32},
    {2, "stride_h", kInt32}, {3, "filter_width", kInt32}, {4, "filter_height", kInt32},
    {5, "fused_activation_function", named(kInt8, kActivationFunctionType)}};
constexpr Field kSVDFOptions[] = {{0, "rank", kInt32},
    {1, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {2, "asymmetric_quantize_inputs", kBool}};
constexpr Field kRNNOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {1, "asymmetric_quantize_inputs", kBool}};
constexpr Field kFullyConnectedOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {1, "weights_format", named(kInt8, kFullyConnectedOptionsWeightsFormat)}, {2, "keep_num_dims", kBool},
    {3, "asymmetric_quantize_inputs", kBool}, {4, "quantized_bias_type", named(kInt8, kTensorType)},
    {5, "quant_spec", list(kUInt8)}};
constexpr Field kSoftmaxOptions[] = {{0, "beta", kFloat}};
constexpr Field kConcatenationOptions[] = {{0, "axis", kInt32},
    {1, "fused_activation_function", named(kInt8, kActivationFunctionType)}};
constexpr Field kAddOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {1, "pot_scale_int16", kBool, 1}};
constexpr Field kL2NormOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)}};
constexpr Field kLocalResponseNormalizationOptions[] = {{0, "radius", kInt32}, {1, "bias", kFloat},
    {2, "alpha", kFloat}, {3, "beta", kFloat}};
constexpr Field kLSTMOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {1, "cell_clip", kFloat}, {2, "proj_clip", kFloat}, {3, "kernel_type", named(kInt8, kLSTMKernelType)},
    {4, "asymmetric_quantize_inputs", kBool}};
constexpr Field kResizeBilinearOptions[] = {{2, "align_corners", kBool}, {3, "half_pixel_centers", kBool}};
constexpr Field kCallOptions[] = {{0, "subgraph", kUInt32}};
constexpr Field kReshapeOptions[] = {{0, "new_shape", list(kInt32)}};
constexpr Field kSkipGramOptions[] = {{0, "ngram_size", kInt32}, {1, "max_skip_size", kInt32},
    {2, "include_all_ngrams", kBool}};
constexpr Field kSpaceToDepthOptions[] = {{0, "block_size", kInt32}};
constexpr Field kEmbeddingLookupSparseOptions[] = {{0, "combiner", named(kInt8, kCombinerType)}};
constexpr Field kMulOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)}};
constexpr Field kGatherOptions[] = {{0, "axis", kInt32}, {1, "batch_dims", kInt32}};
constexpr Field kReducerOptions[] = {{0, "keep_dims", kBool}};
constexpr Field kSubOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {1, "pot_scale_int16", kBool, 1}};
constexpr Field kDivOptions[] = {{0, "fused_activation_function", named(kInt8, kActivationFunctionType)}};
constexpr Field kSqueezeOptions[] = {{0, "squeeze_dims", list(kInt32)}};
constexpr Field kSequenceRNNOptions[] = {{0, "time_major", kBool},
    {1, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {2, "asymmetric_quantize_inputs", kBool}};
constexpr Field kStridedSliceOptions[] = {{0, "begin_mask", kInt32}, {1, "end_mask", kInt32},
    {2, "ellipsis_mask", kInt32}, {3, "new_axis_mask", kInt32}, {4, "shrink_axis_mask", kInt32},
    {5, "offset", kBool}};
constexpr Field kSplitOptions[] = {{0, "num_splits", kInt32}};
constexpr Field kCastOptions[] = {{0, "in_data_type", named(kInt8, kTensorType)},
    {1, "out_data_type", named(kInt8, kTensorType)}};
constexpr Field kArgMaxOptions[] = {{0, "output_type", named(kInt8, kTensorType)}};
constexpr Field kTransposeConvOptions[] = {{0, "padding", named(kInt8, kPadding)}, {1, "stride_w", kInt32},
    {2, "stride_h", kInt32}, {3, "fused_activation_function", named(kInt8, kActivationFunctionType)},
    {4, "quantized_bias_type", named(kInt8, kTensorType)}};
constexpr Field kSparseToDenseOptions[] = {{0, "validate_indices", kBool}};
constexpr Field kShapeOptions[] = {{0, "out_type", named(kInt8, kTensorType)}};
constexpr Field kArgMinOptions[] = {{0, "output_type", named(kInt8, kTensorType)}};
constexpr Field kFakeQuantOptions[] = {{0, "min", kFloat}, {1, "max", kFloat}, {2, "num_bits", kInt32},
    {3, "narrow_range", kBool}};
constexpr Field kPackOptions[] = {{0, "values_count", kInt32}, {1, "axis", kInt32}};
constexpr Field kOneHotOptions[] = {{0, "axis", kInt32}};
constexpr Field kUnpackOptions[] = {{0, "num", kInt32}, {1, "axis", kInt32}};
constexpr Field kBidirectionalSequenceLSTMOptions[] = {
    {0, "fused_activation_function", named(kInt8, kActivationFunctionType)}, {1, "cell_clip", kFloat},
    {2, "proj_clip", kFloat}, {3, "merge_outputs", kBool}, {4, "time_major", kBool, 1},
    {5, "asymmetric_quantize_inputs", kBool}};
constexpr Field kBidirectionalSequenceRNNOptions[] = {{0, "time_major", kBool},
    {1, "fused_activation_function", named(kInt8, kActivationFunctionType)}, {2, "merge_outputs", kBool},
    {3, "asymmetric_quantize_inputs", kBool}};
constexpr Field kUnidirectionalSequenceLSTMOptions[] = {
    {0, "fused_activation_function", named(kInt8, kActivationFunctionType)}, {1, "cell_clip", kFloat},
    {2, "proj_clip", kFloat}, {3, "time_major", kBool}, {4, "asymmetric_quantize_inputs", kBool},
    {5, "diagonal_recurrent_tensors", kBool}};
constexpr Field kResizeNearestNeighborOptions[] = {{0, "align_corners", kBool}, {1, "half_pixel_centers", kBool}};
constexpr Field kLeakyReluOptions[] = {{0, "alpha", kFloat}};
constexpr Field kMirrorPadOptions[] = {{0, "mode", named(kInt8, kMirrorPadMode)}};
constexpr Field kSplitVOptions[] = {{0, "num_splits", kInt32}};
constexpr Field kUniqueOptions[] = {{0, "idx_out_type", named(kInt8, kTensorType), 2}};
constexpr Field kReverseSequenceOptions[] = {{0, "seq_dim", kInt32}, {1, "batch_dim", kInt32}};
constexpr Field kIfOptions[] = {{0, "then_subgraph_index", kInt32}, {1, "else_subgraph_index", kInt32}};
constexpr Field kWhileOptions[] = {{0, "cond_subgraph_index", kInt32}, {1, "body_subgraph_index", kInt32}};
constexpr Field kDepthToSpaceOptions[] = {{0, "block_size", kInt32}};
constexpr Field kBatchMatMulOptions[] = {{0, "adj_x", kBool}, {1, "adj_y", kBool},
    {2, "asymmetric_quantize_inputs", kBool}};
constexpr Field kCumsumOptions[] = {{0, "exclusive", kBool}, {1, "reverse", kBool}};
constexpr Field kCallOnceOptions[] = {{0, "init_subgraph_index", kInt32}};
constexpr Field kConv3DOptions[] = {{0, "padding", named(kInt8, kPadding)}, {1, "stride_d", kInt32},
    {2, "stride_w", kInt32}, {3, "stride_h", kInt32},
    {4, "fused_activation_function", named(kInt8, kActivationFunctionType)}, {5, "dilation_d_factor", kInt32, 1},
    {6, "dilation_w_factor", kInt32, 1}, {7, "dilation_h_factor", kInt32, 1}};
constexpr Field kHashtableOptions[] = {{0, "table_id", kInt32}, {1, "key_dtype", named(kInt8, kTensorType)},
    {2, "value_dtype", named(kInt8, kTensorType)}};
constexpr Field kVarHandleOptions[] = {{0, "container", kString}, {1, "shared_name", kString}};
constexpr Field kRandomOptions[] = {{0, "seed", kInt64}, {1, "seed2", kInt64}};
constexpr Field kBucketizeOptions[] = {{0, "boundaries", list(kFloat)}};
constexpr Field kGeluOptions[] = {{0, "approximate", kBool}};

constexpr TableSchema kBuiltinOptions[] = {{"Conv2DOptions", kConv2DOptions},
    {"DepthwiseConv2DOptions", kDepthwiseConv2DOptions}, {"ConcatEmbeddingsOptions", kConcatEmbeddingsOptions},
    {"LSHProjectionOptions", kLSHProjectionOptions}, {"Pool2DOptions", kPool2DOptions},
    {"SVDFOptions", kSVDFOptions}, {"RNNOptions", kRNNOptions}, {"FullyConnectedOptions", kFullyConnectedOptions},
    {"SoftmaxOptions", kSoftmaxOptions}, {"ConcatenationOptions", kConcatenationOptions},
    {"AddOptions", kAddOptions}, {"L2NormOptions", kL2NormOptions},
    {"LocalResponseNormalizationOptions", kLocalResponseNormalizationOptions}, {"LSTMOptions", kLSTMOptions},
    {"ResizeBilinearOptions", kResizeBilinearOptions}, {"CallOptions", kCallOptions},
    {"ReshapeOptions", kReshapeOptions}, {"SkipGramOptions", kSkipGramOptions},
    {"SpaceToDepthOptions", kSpaceToDepthOptions}, {"EmbeddingLookupSparseOptions", kEmbeddingLookupSparseOptions},
    {"MulOptions", kMulOptions}, {"PadOptions", {}}, {"GatherOptions", kGatherOptions},
    {"BatchToSpaceNDOptions", {}}, {"SpaceToBatchNDOptions", {}}, {"TransposeOptions", {}},
    {"ReducerOptions", kReducerOptions}, {"SubOptions", kSubOptions}, {"DivOptions", kDivOptions},
    {"SqueezeOptions", kSqueezeOptions}, {"SequenceRNNOptions", kSequenceRNNOptions},
    {"StridedSliceOptions", kStridedSliceOptions}, {"ExpOptions", {}}, {"TopKV2Options", {}},
    {"SplitOptions", kSplitOptions}, {"LogSoftmaxOptions", {}}, {"CastOptions", kCastOptions},
    {"DequantizeOptions", {}}, {"MaximumMinimumOptions", {}}, {"ArgMaxOptions", kArgMaxOptions},
    {"LessOptions", {}}, {"NegOptions", {}}, {"PadV2Options", {}}, {"GreaterOptions", {}},
    {"GreaterEqualOptions", {}}, {"LessEqualOptions", {}}, {"SelectOptions", {}}, {"SliceOptions", {}},
    {"TransposeConvOptions", kTransposeConvOptions}, {"SparseToDenseOptions", kSparseToDenseOptions},
    {"TileOptions", {}}, {"ExpandDimsOptions", {}}, {"EqualOptions", {}}, {"NotEqualOptions", {}},
    {"ShapeOptions", kShapeOptions}, {"PowOptions", {}}, {"ArgMinOptions", kArgMinOptions},
    {"FakeQuantOptions", kFakeQuantOptions}, {"PackOptions", kPackOptions}, {"LogicalOrOptions", {}},
    {"OneHotOptions", kOneHotOptions}, {"LogicalAndOptions", {}}, {"LogicalNotOptions", {}},
    {"UnpackOptions", kUnpackOptions}, {"FloorDivOptions", {}}, {"SquareOptions", {}}, {"ZerosLikeOptions", {}},
    {"FillOptions", {}}, {"BidirectionalSequenceLSTMOptions", kBidirectionalSequenceLSTMOptions},
    {"BidirectionalSequenceRNNOptions", kBidirectionalSequenceRNNOptions},
    {"UnidirectionalSequenceLSTMOptions", kUnidirectionalSequenceLSTMOptions}, {"FloorModOptions", {}},
    {"RangeOptions", {}}, {"ResizeNearestNeighborOptions", kResizeNearestNeighborOptions},
    {"LeakyReluOptions", kLeakyReluOptions}, {"SquaredDifferenceOptions", {}},
    {"MirrorPadOptions", kMirrorPadOptions}, {"AbsOptions", {}}, {"SplitVOptions", kSplitVOptions},
    {"UniqueOptions", kUniqueOptions}, {"ReverseV2Options", {}}, {"AddNOptions", {}}, {"GatherNdOptions", {}},
    {"CosOptions", {}}, {"WhereOptions", {}}, {"RankOptions", {}},
    {"ReverseSequenceOptions", kReverseSequenceOptions}, {"MatrixDiagOptions", {}}, {"QuantizeOptions", {}},
    {"MatrixSetDiagOptions", {}}, {"HardSwishOptions", {}}, {"IfOptions", kIfOptions},
    {"WhileOptions", kWhileOptions}, {"DepthToSpaceOptions", kDepthToSpaceOptions},
    {"NonMaxSuppressionV4Options", {}}, {"NonMaxSuppressionV5Options", {}}, {"ScatterNdOptions", {}},
    {"SelectV2Options", {}}, {"DensifyOptions", {}}, {"SegmentSumOptions", {}},
    {"BatchMatMulOptions", kBatchMatMulOptions}, {"CumsumOptions", kCumsumOptions},
    {"CallOnceOptions", kCallOnceOptions}, {"BroadcastToOptions", {}}, {"Rfft2dOptions", {}},
    {"Conv3DOptions", kConv3DOptions}, {"HashtableOptions", kHashtableOptions}, {"HashtableFindOptions", {}},
    {"HashtableImportOptions", {}}, {"HashtableSizeOptions", {}}, {"VarHandleOptions", kVarHandleOptions},
    {"ReadVariableOptions", {}}, {"AssignVariableOptions", {}}, {"RandomOptions", kRandomOptions},
    {"BucketizeOptions", kBucketizeOptions}, {"GeluOptions", kGeluOptions}, {"DynamicUpdateSliceOptions", {}},
    {"UnsortedSegmentProdOptions", {}}, {"UnsortedSegmentMaxOptions", {}}, {"UnsortedSegmentMinOptions", {}},
    {"UnsortedSegmentSumOptions", {}}, {"ATan2Options", {}}, {"SignOptions", {}}, {"BitcastOptions", {}},
    {"BitwiseXorOptions", {}}, {"RightShiftOptions", {}}};

constexpr Field kStablehloConcatenateOptions[] = {{0, "dimension", kInt64}};
constexpr Field kStablehloBroadcastInDimOptions[] = {{0, "broadcast_dimensions", list(kInt64)}};
constexpr Field kStablehloSliceOptions[] = {{0, "start_indices", list(kInt64)}, {1, "limit_indices", list(kInt64)},
    {2, "strides", list(kInt64)}};
constexpr Field kStablehloConvolutionOptions[] = {{0, "window_strides", list(kInt64)}, {1, "padding", list(kInt64)},
    {2, "lhs_dilation", list(kInt64)}, {3, "rhs_dilation", list(kInt64)}, {4, "window_reversal", list(kBool)},
    {5, "input_batch_dimension", kInt64}, {6, "input_feature_dimension", kInt64},
    {7, "input_spatial_dimensions", list(kInt64)}, {8, "kernel_input_feature_dimension", kInt64},
    {9, "kernel_output_feature_dimension", kInt64}, {10, "kernel_spatial_dimensions", list(kInt64)},
    {11, "output_batch_dimension", kInt64}, {12, "output_feature_dimension", kInt64},
    {13, "output_spatial_dimensions", list(kInt64)}, {14, "feature_group_count", kInt64},
    {15, "batch_group_count", kInt64}, {16, "precision_config", list(named(kUInt32, kStablehloPrecisionConfig))}};
constexpr Field kStablehloCustomCallOptions[] = {{0, "call_target_name", kString}, {1, "has_side_effect", kBool},
    {2, "backend_config", kString}, {3, "api_version", kInt32}, {4, "called_computations", list(kInt32)},
    {5, "custom_attributes", list(kUInt8)}};
constexpr Field kStablehloReduceOptions[] = {{0, "dimensions", list(kInt64)}, {1, "body_subgraph_index", kInt32}};
constexpr Field kStablehloScatterOptions[] = {{0, "indices_are_sorted", kBool},
    {1, "update_window_dims", list(kInt64)}, {2, "inserted_window_dims", list(kInt64)},
    {3, "scatter_dims_to_operand_dims", list(kInt64)}, {4, "index_vector_dim", kInt64},
    {5, "unique_indices", kBool}, {6, "update_computation_subgraph_index", kInt32}};
constexpr Field kStablehloCompareOptions[] = {
    {0, "comparison_direction", named(kUInt32, kStablehloComparisonDirection)},
    {1, "compare_type", named(kUInt32, kStablehloComparisonType)}};
constexpr Field kStablehloDynamicSliceOptions[] = {{0, "slice_sizes", list(kInt64)}};
constexpr Field kStablehloPadOptions[] = {{0, "edge_padding_low", list(kInt64)},
    {1, "edge_padding_high", list(kInt64)}, {2, "interior_padding", list(kInt64)}};
constexpr Field kStablehloIotaOptions[] = {{0, "iota_dimension", kInt64}};
constexpr Field kStablehloDotGeneralOptions[] = {{0, "lhs_batching_dimensions", list(kInt64)},
    {1, "rhs_batching_dimensions", list(kInt64)}, {2, "lhs_contracting_dimensions", list(kInt64)},
    {3, "rhs_contracting_dimensions", list(kInt64)},
    {4, "precision_config", list(named(kUInt32, kStablehloPrecisionConfig))}};
constexpr Field kStablehloReduceWindowOptions[] = {{0, "window_dimensions", list(kInt64)},
    {1, "window_strides", list(kInt64)}, {2, "base_dilations", list(kInt64)}, {3, "window_dilations", list(kInt64)},
    {4, "padding", list(kInt64)}, {5, "body_subgraph_index", kInt32}};
constexpr Field kStablehloSortOptions[] = {{0, "dimension", kInt64}, {1, "is_stable", kBool},
    {2, "comparator_subgraph_index", kInt32}};
constexpr Field kStablehloWhileOptions[] = {{0, "cond_subgraph_index", kInt32}, {1, "body_subgraph_index", kInt32}};
constexpr Field kStablehloGatherOptions[] = {{0, "offset_dims", list(kInt64)},
    {1, "collapsed_slice_dims", list(kInt64)}, {2, "start_index_map", list(kInt64)},
    {3, "index_vector_dim", kInt64}, {4, "slice_sizes", list(kInt64)}, {5, "indices_are_sorted", kBool}};
constexpr Field kStablehloTransposeOptions[] = {{0, "permutation", list(kInt64)}};
constexpr Field kStablehloRngBitGeneratorOptions[] = {{0, "algorithm", named(kInt8, kRngAlgorithm)}};
constexpr Field kReduceWindowOptions[] = {{0, "reduce_function", named(kInt32, kReduceWindowFunction)}};
constexpr Field kStableHLOCompositeOptions[] = {{0, "name", kString}, {1, "decomposition_subgraph_index", kInt32},
    {2, "composite_attributes", list(kUInt8)},
    {3, "composite_attributes_format", named(kInt8, kCustomOptionsFormat)}, {4, "version", kInt32}};
constexpr Field kStablehloCaseOptions[] = {{0, "branch_subgraph_indices", list(kInt32)}};

constexpr TableSchema kBuiltinOptions2[] = {{"StablehloConcatenateOptions", kStablehloConcatenateOptions},
    {"StablehloBroadcastInDimOptions", kStablehloBroadcastInDimOptions},
    {"StablehloSliceOptions", kStablehloSliceOptions},
    {"StablehloConvolutionOptions", kStablehloConvolutionOptions},
    {"StablehloCustomCallOptions", kStablehloCustomCallOptions},
    {"StablehloReduceOptions", kStablehloReduceOptions}, {"StablehloScatterOptions", kStablehloScatterOptions},
    {"StablehloCompareOptions", kStablehloCompareOptions},
    {"StablehloDynamicSliceOptions", kStablehloDynamicSliceOptions}, {"StablehloPadOptions", kStablehloPadOptions},
    {"StablehloIotaOptions", kStablehloIotaOptions}, {"StablehloDotGeneralOptions", kStablehloDotGeneralOptions},
    {"StablehloReduceWindowOptions", kStablehloReduceWindowOptions},
    {"StablehloSortOptions", kStablehloSortOptions}, {"StablehloWhileOptions", kStablehloWhileOptions},
    {"StablehloGatherOptions", kStablehloGatherOptions}, {"StablehloTransposeOptions", kStablehloTransposeOptions},
    {"DilateOptions", {}}, {"StablehloRngBitGeneratorOptions", kStablehloRngBitGeneratorOptions},
    {"ReduceWindowOptions", kReduceWindowOptions}, {"StableHLOCompositeOptions", kStableHLOCompositeOptions},
    {"StablehloShiftLeftOptions", {}}, {"StablehloCaseOptions", kStablehloCaseOptions}};

constexpr Field kCustomQuantization[] = {{0, "custom", list(kUInt8)}};
constexpr Field kBlockwiseQuantization[] = {{0, "scales", kInt32}, {1, "zero_points", kInt32},
    {2, "block_size", kInt32}, {3, "block_shape", list(kInt32)}};
constexpr Field kMultiAxisQuantization[] = {{0, "scales", kInt32}, {1, "zero_points", kInt32},
    {2, "block_size", kInt32}, {3, "quantized_dimensions", list(kInt32)}};
constexpr TableSchema kQuantizationDetails[] = {{"CustomQuantization", kCustomQuantization},
    {"BlockwiseQuantization", kBlockwiseQuantization}, {"MultiAxisQuantization", kMultiAxisQuantization}};

constexpr Field kInt32Vector[] = {{0, "values", list(kInt32)}};
constexpr Field kUint16Vector[] = {{0, "values", list(kUInt16)}};
constexpr Field kUint8Vector[] = {{0, "values", list(kUInt8)}};
constexpr TableSchema kSparseIndexVector[] = {{"Int32Vector", kInt32Vector}, {"Uint16Vector", kUint16Vector},
    {"Uint8Vector", kUint8Vector}};

constexpr Field kQuantizationParametersFields[] = {{0, "min", list(kFloat)}, {1, "max", list(kFloat)},
    {2, "scale", list(kFloat)}, {3, "zero_point", list(kInt64)}, {5, "details", one_of(kQuantizationDetails)},
    {6, "quantized_dimension", kInt32}};
constexpr TableSchema kQuantizationParameters{"QuantizationParameters", kQuantizationParametersFields};
constexpr Field kDimensionMetadataFields[] = {{0, "format", named(kInt8, kDimensionType)},
    {1, "dense_size", kInt32}, {3, "array_segments", one_of(kSparseIndexVector)},
    {5, "array_indices", one_of(kSparseIndexVector)}};
constexpr TableSchema kDimensionMetadata{"DimensionMetadata", kDimensionMetadataFields};
constexpr Field kSparsityParametersFields[] = {{0, "traversal_order", list(kInt32)}, {1, "block_map", list(kInt32)},
    {2, "dim_metadata", list(table(kDimensionMetadata))}};
constexpr TableSchema kSparsityParameters{"SparsityParameters", kSparsityParametersFields};
constexpr Field kVariantSubTypeFields[] = {{0, "shape", list(kInt32)}, {1, "type", named(kInt8, kTensorType)},
    {2, "has_rank", kBool}};
constexpr TableSchema kVariantSubType{"VariantSubType", kVariantSubTypeFields};
constexpr Field kTensorFields[] = {{0, "shape", list(kInt32)}, {1, "type", named(kInt8, kTensorType)},
    {2, "buffer", kUInt32}, {3, "name", kString}, {4, "quantization", table(kQuantizationParameters)},
    {5, "is_variable", kBool}, {6, "sparsity", table(kSparsityParameters)}, {7, "shape_signature", list(kInt32)},
    {8, "has_rank", kBool}, {9, "variant_tensors", list(table(kVariantSubType))}, {10, "external_buffer", kUInt32}};
constexpr TableSchema kTensor{"Tensor", kTensorFields};
constexpr Field kOperatorCodeFields[] = {{0, "deprecated_builtin_code", kInt8}, {1, "custom_code", kString},
    {2, "version", kInt32, 1}, {3, "builtin_code", kInt32}};
constexpr TableSchema kOperatorCode{"OperatorCode", kOperatorCodeFields};
constexpr Field kOperatorFields[] = {{0, "opcode_index", kUInt32}, {1, "inputs", list(kInt32)},
    {2, "outputs", list(kInt32)}, {4, "builtin_options", one_of(kBuiltinOptions)},
    {5, "custom_options", list(kUInt8)}, {6, "custom_options_format", named(kInt8, kCustomOptionsFormat)},
    {7, "mutating_variable_inputs", list(kBool)}, {8, "intermediates", list(kInt32)},
    {9, "large_custom_options_offset", kUInt64}, {10, "large_custom_options_size", kUInt64},
    {12, "builtin_options_2", one_of(kBuiltinOptions2)}, {13, "debug_metadata_index", kInt32, -1}};
constexpr TableSchema kOperator{"Operator", kOperatorFields};
constexpr Field kSubGraphFields[] = {{0, "tensors", list(table(kTensor))}, {1, "inputs", list(kInt32)},
    {2, "outputs", list(kInt32)}, {3, "operators", list(table(kOperator))}, {4, "name", kString},
    {5, "debug_metadata_index", kInt32, -1}};
constexpr TableSchema kSubGraph{"SubGraph", kSubGraphFields};
constexpr Field kBufferFields[] = {{0, "data", list(kUInt8)}, {1, "offset", kUInt64}, {2, "size", kUInt64}};
constexpr TableSchema kBuffer{"Buffer", kBufferFields};
constexpr Field kExternalBufferGroupFields[] = {{0, "name", kString}};
constexpr TableSchema kExternalBufferGroup{"ExternalBufferGroup", kExternalBufferGroupFields};
constexpr Field kExternalBufferFields[] = {{0, "id", kUInt32}, {1, "group", kUInt32}, {2, "offset", kUInt64},
    {3, "length", kUInt64}, {4, "packing", kString}};
constexpr TableSchema kExternalBuffer{"ExternalBuffer", kExternalBufferFields};
constexpr Field kMetadataFields[] = {{0, "name", kString}, {1, "buffer", kUInt32}};
constexpr TableSchema kMetadata{"Metadata", kMetadataFields};
constexpr Field kTensorMapFields[] = {{0, "name", kString}, {1, "tensor_index", kUInt32}};
constexpr TableSchema kTensorMap{"TensorMap", kTensorMapFields};
constexpr Field kSignatureDefFields[] = {{0, "inputs", list(table(kTensorMap))},
    {1, "outputs", list(table(kTensorMap))}, {2, "signature_key", kString}, {4, "subgraph_index", kUInt32}};
constexpr TableSchema kSignatureDef{"SignatureDef", kSignatureDefFields};
constexpr Field kModelFields[] = {{0, "version", kUInt32}, {1, "operator_codes", list(table(kOperatorCode))},
    {2, "subgraphs", list(table(kSubGraph))}, {3, "description", kString}, {4, "buffers", list(table(kBuffer))},
    {5, "metadata_buffer", list(kInt32)}, {6, "metadata", list(table(kMetadata))},
    {7, "signature_defs", list(table(kSignatureDef))},
    {8, "external_buffer_groups", list(table(kExternalBufferGroup))},
    {9, "external_buffers", list(table(kExternalBuffer))}};
constexpr TableSchema kModel{"Model", kModelFields};
// clang-format on

consteval OperatorSchema op(std::string_view name, std::string_view options = {}) {
  for (const auto members : {std::span<const TableSchema>(kBuiltinOptions), {kBuiltinOptions2}}) {
    for (const TableSchema& member : members) {
      if (member.name == options) return {name, &member};
    }
  }
  return {name, nullptr};
}

// clang-format off
constexpr OperatorSchema kOperators[] = {
  op("ADD", "AddOptions"), op("AVERAGE_POOL_2D", "Pool2DOptions"), op("CONCATENATION", "ConcatenationOptions"),
  op("CONV_2D", "Conv2DOptions"), op("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"),
  op("DEPTH_TO_SPACE", "DepthToSpaceOptions"), op("DEQUANTIZE", "DequantizeOptions"), op("EMBEDDING_LOOKUP"),
  op("FLOOR"), op("FULLY_CONNECTED", "FullyConnectedOptions"), op("HASHTABLE_LOOKUP"),
  op("L2_NORMALIZATION", "L2NormOptions"), op("L2_POOL_2D", "Pool2DOptions"),
  op("LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalizationOptions"), op("LOGISTIC"),
  op("LSH_PROJECTION", "LSHProjectionOptions"), op("LSTM", "LSTMOptions"), op("MAX_POOL_2D", "Pool2DOptions"),
  op("MUL", "MulOptions"), op("RELU"), op("RELU_N1_TO_1"), op("RELU6"), op("RESHAPE", "ReshapeOptions"),
  op("RESIZE_BILINEAR", "ResizeBilinearOptions"), op("RNN", "RNNOptions"), op("SOFTMAX", "SoftmaxOptions"),
  op("SPACE_TO_DEPTH", "SpaceToDepthOptions"), op("SVDF", "SVDFOptions"), op("TANH"),
  op("CONCAT_EMBEDDINGS", "ConcatEmbeddingsOptions"), op("SKIP_GRAM", "SkipGramOptions"), op("CALL", "CallOptions"),
  op("CUSTOM"), op("EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparseOptions"), op("PAD", "PadOptions"),
  op("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions"), op("GATHER", "GatherOptions"),
  op("BATCH_TO_SPACE_ND", "BatchToSpaceNDOptions"), op("SPACE_TO_BATCH_ND", "SpaceToBatchNDOptions"),
  op("TRANSPOSE", "TransposeOptions"), op("MEAN", "ReducerOptions"), op("SUB", "SubOptions"),
  op("DIV", "DivOptions"), op("SQUEEZE", "SqueezeOptions"),
  op("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"),
  op("STRIDED_SLICE", "StridedSliceOptions"), op("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNNOptions"),
  op("EXP", "ExpOptions"), op("TOPK_V2", "TopKV2Options"), op("SPLIT", "SplitOptions"),
  op("LOG_SOFTMAX", "LogSoftmaxOptions"), op("DELEGATE"),
  op("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTMOptions"), op("CAST", "CastOptions"), op("PRELU"),
  op("MAXIMUM", "MaximumMinimumOptions"), op("ARG_MAX", "ArgMaxOptions"), op("MINIMUM", "MaximumMinimumOptions"),
  op("LESS", "LessOptions"), op("NEG", "NegOptions"), op("PADV2", "PadV2Options"), op("GREATER", "GreaterOptions"),
  op("GREATER_EQUAL", "GreaterEqualOptions"), op("LESS_EQUAL", "LessEqualOptions"), op("SELECT", "SelectOptions"),
  op("SLICE", "SliceOptions"), op("SIN"), op("TRANSPOSE_CONV", "TransposeConvOptions"),
  op("SPARSE_TO_DENSE", "SparseToDenseOptions"), op("TILE", "TileOptions"), op("EXPAND_DIMS", "ExpandDimsOptions"),
  op("EQUAL", "EqualOptions"), op("NOT_EQUAL", "NotEqualOptions"), op("LOG"), op("SUM", "ReducerOptions"),
  op("SQRT"), op("RSQRT"), op("SHAPE", "ShapeOptions"), op("POW", "PowOptions"), op("ARG_MIN", "ArgMinOptions"),
  op("FAKE_QUANT", "FakeQuantOptions"), op("REDUCE_PROD", "ReducerOptions"), op("REDUCE_MAX", "ReducerOptions"),
  op("PACK", "PackOptions"), op("LOGICAL_OR", "LogicalOrOptions"), op("ONE_HOT", "OneHotOptions"),
  op("LOGICAL_AND", "LogicalAndOptions"), op("LOGICAL_NOT", "LogicalNotOptions"), op("UNPACK", "UnpackOptions"),
  op("REDUCE_MIN", "ReducerOptions"), op("FLOOR_DIV", "FloorDivOptions"), op("REDUCE_ANY", "ReducerOptions"),
  op("SQUARE", "SquareOptions"), op("ZEROS_LIKE", "ZerosLikeOptions"), op("FILL", "FillOptions"),
  op("FLOOR_MOD", "FloorModOptions"), op("RANGE", "RangeOptions"),
  op("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"), op("LEAKY_RELU", "LeakyReluOptions"),
  op("SQUARED_DIFFERENCE", "SquaredDifferenceOptions"), op("MIRROR_PAD", "MirrorPadOptions"),
  op("ABS", "AbsOptions"), op("SPLIT_V", "SplitVOptions"), op("UNIQUE", "UniqueOptions"), op("CEIL"),
  op("REVERSE_V2", "ReverseV2Options"), op("ADD_N", "AddNOptions"), op("GATHER_ND", "GatherNdOptions"),
  op("COS", "CosOptions"), op("WHERE", "WhereOptions"), op("RANK", "RankOptions"), op("ELU"),
  op("REVERSE_SEQUENCE", "ReverseSequenceOptions"), op("MATRIX_DIAG", "MatrixDiagOptions"),
  op("QUANTIZE", "QuantizeOptions"), op("MATRIX_SET_DIAG", "MatrixSetDiagOptions"), op("ROUND"),
  op("HARD_SWISH", "HardSwishOptions"), op("IF", "IfOptions"), op("WHILE", "WhileOptions"),
  op("NON_MAX_SUPPRESSION_V4", "NonMaxSuppressionV4Options"),
  op("NON_MAX_SUPPRESSION_V5", "NonMaxSuppressionV5Options"), op("SCATTER_ND", "ScatterNdOptions"),
  op("SELECT_V2", "SelectV2Options"), op("DENSIFY", "DensifyOptions"), op("SEGMENT_SUM", "SegmentSumOptions"),
  op("BATCH_MATMUL", "BatchMatMulOptions"), op("PLACEHOLDER_FOR_GREATER_OP_CODES"), op("CUMSUM", "CumsumOptions"),
  op("CALL_ONCE", "CallOnceOptions"), op("BROADCAST_TO", "BroadcastToOptions"), op("RFFT2D", "Rfft2dOptions"),
  op("CONV_3D", "Conv3DOptions"), op("IMAG"), op("REAL"), op("COMPLEX_ABS"), op("HASHTABLE", "HashtableOptions"),
  op("HASHTABLE_FIND", "HashtableFindOptions"), op("HASHTABLE_IMPORT", "HashtableImportOptions"),
  op("HASHTABLE_SIZE", "HashtableSizeOptions"), op("REDUCE_ALL", "ReducerOptions"),
  op("CONV_3D_TRANSPOSE", "Conv3DOptions"), op("VAR_HANDLE", "VarHandleOptions"),
  op("READ_VARIABLE", "ReadVariableOptions"), op("ASSIGN_VARIABLE", "AssignVariableOptions"), op("BROADCAST_ARGS"),
  op("RANDOM_STANDARD_NORMAL", "RandomOptions"), op("BUCKETIZE", "BucketizeOptions"),
  op("RANDOM_UNIFORM", "RandomOptions"), op("MULTINOMIAL", "RandomOptions"), op("GELU", "GeluOptions"),
  op("DYNAMIC_UPDATE_SLICE", "DynamicUpdateSliceOptions"), op("RELU_0_TO_1"),
  op("UNSORTED_SEGMENT_PROD", "UnsortedSegmentProdOptions"),
  op("UNSORTED_SEGMENT_MAX", "UnsortedSegmentMaxOptions"), op("UNSORTED_SEGMENT_SUM", "UnsortedSegmentSumOptions"),
  op("ATAN2", "ATan2Options"), op("UNSORTED_SEGMENT_MIN", "UnsortedSegmentMinOptions"), op("SIGN", "SignOptions"),
  op("BITCAST", "BitcastOptions"), op("BITWISE_XOR", "BitwiseXorOptions"), op("RIGHT_SHIFT", "RightShiftOptions"),
  op("STABLEHLO_LOGISTIC"), op("STABLEHLO_ADD"), op("STABLEHLO_DIVIDE"), op("STABLEHLO_MULTIPLY"),
  op("STABLEHLO_MAXIMUM"), op("STABLEHLO_RESHAPE"), op("STABLEHLO_CLAMP"),
  op("STABLEHLO_CONCATENATE", "StablehloConcatenateOptions"),
  op("STABLEHLO_BROADCAST_IN_DIM", "StablehloBroadcastInDimOptions"),
  op("STABLEHLO_CONVOLUTION", "StablehloConvolutionOptions"), op("STABLEHLO_SLICE", "StablehloSliceOptions"),
  op("STABLEHLO_CUSTOM_CALL", "StablehloCustomCallOptions"), op("STABLEHLO_REDUCE", "StablehloReduceOptions"),
  op("STABLEHLO_ABS"), op("STABLEHLO_AND"), op("STABLEHLO_COSINE"), op("STABLEHLO_EXPONENTIAL"),
  op("STABLEHLO_FLOOR"), op("STABLEHLO_LOG"), op("STABLEHLO_MINIMUM"), op("STABLEHLO_NEGATE"), op("STABLEHLO_OR"),
  op("STABLEHLO_POWER"), op("STABLEHLO_REMAINDER"), op("STABLEHLO_RSQRT"), op("STABLEHLO_SELECT"),
  op("STABLEHLO_SUBTRACT"), op("STABLEHLO_TANH"), op("STABLEHLO_SCATTER", "StablehloScatterOptions"),
  op("STABLEHLO_COMPARE", "StablehloCompareOptions"), op("STABLEHLO_CONVERT"),
  op("STABLEHLO_DYNAMIC_SLICE", "StablehloDynamicSliceOptions"), op("STABLEHLO_DYNAMIC_UPDATE_SLICE"),
  op("STABLEHLO_PAD", "StablehloPadOptions"), op("STABLEHLO_IOTA", "StablehloIotaOptions"),
  op("STABLEHLO_DOT_GENERAL", "StablehloDotGeneralOptions"),
  op("STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindowOptions"), op("STABLEHLO_SORT", "StablehloSortOptions"),
  op("STABLEHLO_WHILE", "StablehloWhileOptions"), op("STABLEHLO_GATHER", "StablehloGatherOptions"),
  op("STABLEHLO_TRANSPOSE", "StablehloTransposeOptions"), op("DILATE", "DilateOptions"),
  op("STABLEHLO_RNG_BIT_GENERATOR", "StablehloRngBitGeneratorOptions"), op("REDUCE_WINDOW", "ReduceWindowOptions"),
  op("STABLEHLO_COMPOSITE", "StableHLOCompositeOptions"), op("STABLEHLO_SHIFT_LEFT", "StablehloShiftLeftOptions"),
  op("STABLEHLO_CBRT"), op("STABLEHLO_CASE", "StablehloCaseOptions"),
};
// clang-format on

}  // namespace

const Field& TableSchema::field(std::string_view field_name) const {
  for (const Field& candidate : fields) {
    if (candidate.name == field_name) return candidate;
  }
  fail(name, " has no field ", field_name);
}

const TableSchema& root_schema() { return kModel; }
std::span<const OperatorSchema> builtin_operators() { return kOperators; }

}  // namespace fastlite::model
