#include "steps/rotary.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "rewrite/strided_view.h"

namespace fastlite::rewrite {
namespace {

struct Match {
  const Tensor* rows = nullptr;
  const Tensor* cosines = nullptr;
  const Tensor* sines = nullptr;
  bool repeats_angles = false;
  Tensors between;  // each before those that it is made from
};

// The tensor of which this is the first (0) or the second (1) half along the last axis; null if it is not.
const Tensor* halved(const Graph& graph, const Tensor& part, int which) {
  const Stage* stage = graph.writer(part);
  if (!is<ir::Split, ir::Slice>(stage) || part.shape.rank() == 0) return nullptr;
  const int last = part.shape.rank() - 1;
  Shape whole = part.shape;
  whole.set(last, int64_t{2} * whole[last]);
  if (stage->input().shape != whole) return nullptr;
  if (is<ir::Split>(stage) && stage->outputs.size() == 2) {
    return stage->outputs[which] == &part ? stage->inputs[0] : nullptr;
  }
  const auto* slice = stage->as<ir::Slice>();
  if (slice == nullptr || slice->size != part.shape || slice->begin[last] != which * part.shape[last]) return nullptr;
  const auto is_dense = [](int stride) { return stride == 1; };
  return std::all_of(slice->stride.begin(), slice->stride.begin() + last + 1, is_dense) ? stage->inputs[0] : nullptr;
}

// Two parts side by side along the last axis.
bool joins_halves(const Stage* stage) {
  const auto* concat = as<ir::Concat>(stage);
  return concat != nullptr && !concat->stacks && stage->inputs.size() == 2 &&
         concat->axis == stage->output().shape.rank() - 1 && stage->input(0).shape == stage->input(1).shape;
}

struct Term {
  const Tensor* factor = nullptr;  // the one that was looked for
  const Tensor* angles = nullptr;
};

// The factors of a product, if one of them `fits`.
Term term_of(const Graph& graph, const Tensor& product, FunctionRef<bool(const Tensor&)> fits) {
  const Stage* stage = graph.writer(product);
  if (!is(stage, BinaryKind::kMul)) return {};
  for (const Tensor* factor : stage->inputs) {
    if (factor->shape == product.shape && fits(*factor)) return {factor, &other_input(*stage, *factor)};
  }
  return {};
}

// concat(first * cos - second * sin, second * cos + first * sin)
std::optional<Match> match_by_halves(const Graph& graph, const Stage& concat) {
  const Stage* low = graph.writer(concat.input(0));
  const Stage* high = graph.writer(concat.input(1));
  if (!is(low, BinaryKind::kSub) || !is(high, BinaryKind::kAdd)) return std::nullopt;
  const Term first = term_of(graph, low->input(0), [&](const Tensor& x) { return halved(graph, x, 0) != nullptr; });
  if (first.factor == nullptr) return std::nullopt;
  const Tensor* rows = halved(graph, *first.factor, 0);
  const auto half_times = [&](const Tensor& product, int which) {
    return term_of(graph, product, [&](const Tensor& x) { return halved(graph, x, which) == rows; });
  };
  const Term second = half_times(low->input(1), 1);
  for (const Tensor* product : high->inputs) {
    const Term kept = half_times(*product, 1);
    const Term turned = half_times(other_input(*high, *product), 0);
    if (second.factor == nullptr || kept.angles != first.angles || turned.angles != second.angles) continue;
    return Match{rows,
                 first.angles,
                 second.angles,
                 false,
                 {concat.inputs[0], concat.inputs[1], low->inputs[0], low->inputs[1], high->inputs[0], high->inputs[1],
                  first.factor, second.factor, kept.factor, turned.factor}};
  }
  return std::nullopt;
}

const Tensor* negated_by(const Stage* stage) {
  const bool negates =
      is(stage, UnaryKind::kNeg) || (is(stage, BinaryKind::kMul) && float_scalar(stage->input(1)) == -1.0F);
  return negates && stage->input().shape == stage->output().shape ? stage->inputs[0] : nullptr;
}

// rows * cos + concat(-second, first) * sin
std::optional<Match> match_by_rows(const Graph& graph, const Stage& sum) {
  for (const Tensor* product : sum.inputs) {
    const Term turned = term_of(graph, *product, [&](const Tensor& x) { return joins_halves(graph.writer(x)); });
    if (turned.factor == nullptr) continue;
    const Stage& concat = *graph.writer(*turned.factor);
    const Tensor* rows = halved(graph, concat.input(1), 0);
    const Tensor* second = negated_by(graph.writer(concat.input(0)));
    const Term kept = term_of(graph, other_input(sum, *product), [&](const Tensor& x) { return &x == rows; });
    if (kept.factor == nullptr || second == nullptr || halved(graph, *second, 1) != rows) continue;
    return Match{rows,
                 kept.angles,
                 turned.angles,
                 true,
                 {sum.inputs[0], sum.inputs[1], turned.factor, concat.inputs[0], concat.inputs[1], second}};
  }
  return std::nullopt;
}

void fuse(Graph& graph, Stage& last, Match match) {
  const Shape& shape = last.output().shape;
  Shape angles = shape;
  if (!match.repeats_angles) angles.set(shape.rank() - 1, shape.from_end(0) / 2);
  if (match.rows->shape != shape) return;
  const StridedView input = first_source(graph, by_rows(*match.rows, shape));
  const StridedView cosines = by_rows(*match.cosines, angles);
  const StridedView sines = by_rows(*match.sines, angles);
  const StridedView output = last_destination(graph, by_rows(last.output(), shape));
  std::array rows{input.axes[0], cosines.axes[0], sines.axes[0], output.axes[0]};
  if (cosines.stride(1) != 1 || sines.stride(1) != 1 || !align_loops(rows)) return;

  steps::Rotary rotary{{}, shape.from_end(0) / 2, match.repeats_angles};
  for (size_t i = 0; i < rows[0].size(); ++i) {
    const auto stride = [&](size_t operand) { return static_cast<ptrdiff_t>(rows[operand][i].stride); };
    rotary.rows.push_back({rows[0][i].size, {stride(0), stride(1), stride(2), stride(3)}});
  }
  std::vector<Stage*> stages{&last};
  for (const Tensor* passed : output.passed) stages.push_back(graph.only_reader(*passed));
  const auto build = [=](const steps::Setup& /*setup*/) { return steps::compile_rotary(rotary); };
  Stage stage({input.tensor, cosines.tensor, sines.tensor}, {output.tensor}, build);
  stage.name = "ROTARY_EMBEDDING";
  Stage& fused = graph.replace(stages, std::move(stage));
  match.between.insert(match.between.end(), input.passed.begin(), input.passed.end());
  for (const Tensor* tensor : match.between) graph.absorb_if_unread(*tensor, fused);
}

}  // namespace

void fuse_rotary_embeddings(Graph& graph) {
  graph.visit([&](Stage& stage) {
    const bool joins = joins_halves(&stage);
    if (!joins && !is(&stage, BinaryKind::kAdd)) return;
    if (stage.output().type != DType::kFloat32 || stage.output().elements() == 0) return;
    if (const auto match = joins ? match_by_halves(graph, stage) : match_by_rows(graph, stage))
      fuse(graph, stage, *match);
  });
}

}  // namespace fastlite::rewrite
