#include "base/error.h"
#include "delegates/xnnpack/operators.h"

namespace fastlite::xnnpack {
namespace {

using Kind = ir::Reduce::Kind;

// More 8-bit terms than this could overflow XNNPACK's 32-bit sums.
constexpr int64_t kMostTerms = int64_t{1} << 23;

}  // namespace

std::string decline(const ir::Reduce& kind, const ir::Op& op) {
  if (kind.kind != Kind::kMean && kind.kind != Kind::kSum) return kNoOperator;
  if (kind.axes == 0) return "it reduces no axis";
  if (is_8bit(op.input().type) && op.input().elements() / op.output().elements() >= kMostTerms) {
    return "its sums could overflow";
  }
  return decline_activations(op);
}

void emit(const ir::Reduce& kind, const ir::Op& op, Program& program) {
  const ir::Tensor& input = op.input();
  std::vector<int64_t> axes;
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if ((kind.axes >> axis & 1) != 0) axes.push_back(axis);
  }
  const xnn_quantization_params from = quantization(input);
  const xnn_quantization_params to = quantization(op.output());
  Operator result = create(xnn_create_reduce_nd, kind.kind == Kind::kMean ? xnn_reduce_mean : xnn_reduce_sum,
                           datatype(input), &from, &to, 0);
  size_t bytes = 0;
  size_t alignment = 0;
  check(xnn_reshape_reduce_nd(result, axes.size(), axes.data(), input.shape.rank(), dims(input.shape).data(), &bytes,
                              &alignment, program.threads()));
  // Given no workspace, XNNPACK sums floats in the output itself.
  const Place sums = is_8bit(input.type) ? program.temporary(bytes) : Place{};
  program.add(std::move(result), xnn_setup_reduce_nd, {sums, program.place(input), program.place(op.output())});
}

std::string decline(const ir::Softmax& kind, const ir::Op& op) {
  if (kind.log) return kNoOperator;
  if (op.input().type != DType::kFloat32) return "XNNPACK's softmax is accurate only in float32";
  return kind.beta == 1 ? decline_activations(op) : text("its beta is ", kind.beta, ", not 1");
}

void emit(const ir::Softmax& /*kind*/, const ir::Op& op, Program& program) {
  const int length = op.input().shape.from_end(0);
  Operator result = create(xnn_create_softmax_nc_f32, 0);
  check(xnn_reshape_softmax_nc_f32(result, length, length, length, op.input().elements() / length, program.threads()));
  program.add(std::move(result), xnn_setup_softmax_nc_f32, {program.place(op.input()), program.place(op.output())});
}

}  // namespace fastlite::xnnpack
