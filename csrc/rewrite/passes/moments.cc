#include "steps/moments.h"

#include <optional>
#include <utility>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"

// An RMS normalization of rows is matched whole. Of others only the statistics are: however those are then applied,
// that is one elementwise program.
namespace fastlite::rewrite {
namespace {

// Elementwise programs fill their vectors with several shorter rows.
constexpr int kShortestNormalizedRow = 16;

// The axes that a float32 reduction of that kind runs over, if they are adjacent.
std::optional<steps::Moments> reduction_of(const Stage* stage, ReduceKind kind) {
  const auto* reduce = as<ir::Reduce>(stage);
  if (reduce == nullptr || reduce->kind != kind) return std::nullopt;
  const Tensor& input = stage->input();
  if (input.type != DType::kFloat32 || input.elements() == 0) return std::nullopt;
  steps::Moments moments;
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    const bool reduced = (reduce->axes >> axis & 1) != 0;
    if (reduced && moments.inner > 1 && input.shape[axis] > 1) return std::nullopt;
    (reduced ? moments.length : moments.length > 1 ? moments.inner : moments.outer) *= input.shape[axis];
  }
  if (kind == ReduceKind::kMean) moments.factor = 1 / static_cast<float>(moments.length);
  return moments;
}

// The same for a mean or a sum of a tensor that nothing else needs.
std::optional<steps::Moments> sole_reduction_of(const Graph& graph, const Stage& stage) {
  std::optional<steps::Moments> moments = reduction_of(&stage, ReduceKind::kMean);
  if (!moments) moments = reduction_of(&stage, ReduceKind::kSum);
  return moments && graph.only_reader(stage.input()) == &stage ? moments : std::nullopt;
}

// What a stage gives the square of, if it does.
const Tensor* squared_by(const Stage* stage) {
  const bool squares = is(stage, UnaryKind::kSquare) ||
                       (is(stage, BinaryKind::kMul) && stage->inputs[0] == stage->inputs[1]) ||
                       (is(stage, BinaryKind::kPow) && float_scalar(stage->input(1)) == 2.0F);
  return squares && stage->input().shape == stage->output().shape ? stage->inputs[0] : nullptr;
}

// If `difference` sets a tensor against its own mean over the axes of `reduction`, the stage that takes that mean.
Stage* mean_behind(const Graph& graph, const Stage* difference, const Stage& reduction) {
  if (!is(difference, BinaryKind::kSub) && !is(difference, BinaryKind::kSquaredDifference)) return nullptr;
  const Shape kept = kept_shape(reduction);
  for (const Tensor* centre : difference->inputs) {
    const Tensor& values = other_input(*difference, *centre);
    if (values.shape != reduction.input().shape || centre->shape.padded_to(kept.rank()) != kept) continue;
    Stage* mean = graph.writer(*centre);
    if (is<ir::Reshape>(mean)) mean = graph.writer(mean->input());
    if (reduction_of(mean, ReduceKind::kMean) && &mean->input() == &values && kept_shape(*mean) == kept) return mean;
  }
  return nullptr;
}

// Keras subtracts from a variance the square of the mean distance from the mean, which is zero but for rounding.
void drop_correction(Graph& graph, Stage& stage) {
  const auto* binary = stage.as<ir::Binary>();
  if (binary == nullptr || binary->kind != BinaryKind::kSub || stage.input().shape != stage.output().shape) return;
  const Tensor& correction = stage.input(1);
  const Tensor* drift = squared_by(graph.writer(correction));
  const Stage* mean = drift != nullptr ? graph.writer(*drift) : nullptr;
  if (!reduction_of(mean, ReduceKind::kMean)) return;
  const Stage* difference = graph.writer(mean->input());
  if (!is(difference, BinaryKind::kSub) || mean_behind(graph, difference, *mean) == nullptr) return;
  const ir::Unary clamp{UnaryKind::kClamp, binary->clamp};
  Stage& clamped = graph.replace({&stage}, Stage({clamp, {stage.inputs[0]}, stage.outputs}));
  for (const Tensor* unneeded : {&correction, drift}) graph.absorb_if_unread(*unneeded, clamped);
  graph.absorb_if_unread(mean->input(), clamped);
}

// Follows the only reader of each stage's output, through reshapes.
class Chain {
 public:
  Chain(const Graph& graph, std::vector<Stage*> stages) : graph_(graph), stages_(std::move(stages)) {}

  const std::vector<Stage*>& stages() const { return stages_; }
  const Tensor& output() const { return stages_.back()->output(); }
  Stage* next() {
    while (is<ir::Reshape>(graph_.only_reader(output()))) stages_.push_back(graph_.only_reader(output()));
    return graph_.only_reader(output());
  }
  template <typename Kind>
  bool take(Kind kind) {
    Stage* stage = next();
    if (is(stage, kind)) stages_.push_back(stage);
    return is(stage, kind);
  }
  std::optional<float> take_scalar(BinaryKind kind) {
    const Stage* stage = next();
    const auto value = is(stage, kind) ? float_scalar(other_input(*stage, output())) : std::nullopt;
    if (value) take(kind);
    return value;
  }

 private:
  const Graph& graph_;
  std::vector<Stage*> stages_;
};

// x * rsqrt(mean(x * x) + epsilon) or x / sqrt(...), and then perhaps times gains.
void fuse_rms_normalization(Graph& graph, Stage& reduction) {
  std::optional<steps::Moments> moments = sole_reduction_of(graph, reduction);
  Stage* square = moments ? graph.writer(reduction.input()) : nullptr;
  const Tensor* rows = squared_by(square);
  if (rows == nullptr || moments->inner != 1 || moments->length != rows->shape.from_end(0) ||
      moments->length < kShortestNormalizedRow) {
    return;
  }
  Chain chain(graph, {square, &reduction});
  moments->factor *= chain.take_scalar(BinaryKind::kMul).value_or(1);
  const float epsilon = chain.take_scalar(BinaryKind::kAdd).value_or(0);
  const bool divides = chain.take(UnaryKind::kSqrt);
  if (!divides && !chain.take(UnaryKind::kRsqrt)) return;
  const Stage* scaling = chain.next();
  const Tensor& root = chain.output();
  if (!chain.take(divides ? BinaryKind::kDiv : BinaryKind::kMul) || &other_input(*scaling, root) != rows ||
      (divides && scaling->inputs[0] != rows) || chain.output().shape != rows->shape ||
      root.shape.padded_to(rows->shape.rank()) != kept_shape(reduction)) {
    return;
  }
  const Stage* gaining = graph.only_reader(chain.output());
  const Tensor* gains = is(gaining, BinaryKind::kMul) ? &other_input(*gaining, chain.output()) : nullptr;
  const bool gains_by_column = gains != nullptr && gains != &chain.output() && gains->elements() == moments->length &&
                               gains->shape.from_end(0) == moments->length;
  if (gains_by_column) chain.take(BinaryKind::kMul);
  const auto build = [moments = *moments, epsilon](const steps::Setup& /*setup*/) {
    return steps::compile_rms_normalization(moments, epsilon);
  };
  Stage stage({rows, gains_by_column ? gains : nullptr}, {&chain.output()}, build);
  stage.name = "RMS_NORMALIZATION";
  graph.replace(chain.stages(), std::move(stage));
}

void fuse_squares(Graph& graph, Stage& reduction) {
  std::optional<steps::Moments> moments = sole_reduction_of(graph, reduction);
  Stage* square = moments ? graph.writer(reduction.input()) : nullptr;
  if (square == nullptr) return;

  const Tensor* base = squared_by(square);
  const Stage* difference = base != nullptr ? graph.writer(*base) : square;
  const bool is_distance = is(difference, base != nullptr ? BinaryKind::kSub : BinaryKind::kSquaredDifference);
  Stage* mean = is_distance ? mean_behind(graph, difference, reduction) : nullptr;
  if (mean == nullptr && base == nullptr) return;
  moments->centred = mean != nullptr;
  const auto build = [moments = *moments](const steps::Setup& /*setup*/) { return steps::compile_moments(moments); };
  if (mean == nullptr) {
    graph.replace({square, &reduction}, Stage({base}, reduction.outputs, build));
    return;
  }
  const int position = mean->position;
  Stage& fused =
      graph.replace({mean, square, &reduction}, Stage({&mean->input()}, {&reduction.output(), &mean->output()}, build));
  fused.position = position;
  if (base != nullptr) graph.absorb_if_unread(*base, fused);
}

}  // namespace

void fuse_moments(Graph& graph) {
  graph.visit([&](Stage& stage) { drop_correction(graph, stage); });
  graph.visit([&](Stage& stage) { fuse_rms_normalization(graph, stage); });
  graph.visit([&](Stage& stage) { fuse_squares(graph, stage); });
}

}  // namespace fastlite::rewrite
