#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "rewrite/strided_view.h"

namespace fastlite::rewrite {
namespace {

using Operand = ir::Attention::Operand;

// Where a row has fewer keys than this, vectors run across the rows in the plain operators.
constexpr int kFewestKeys = 8;

bool is_float_product(const Stage* stage) {
  return is<ir::BatchMatMul>(stage) && std::ranges::all_of(stage->inputs, [](const Tensor* input) {
           return input->type == DType::kFloat32 && input->elements() > 0;
         });
}

bool swaps_last_axes(const Stage* stage) {
  const auto* transpose = as<ir::Transpose>(stage);
  if (transpose == nullptr) return false;
  const int rank = stage->input().shape.rank();
  const auto* axes = transpose->permutation.data();
  return axes[rank - 1] == rank - 2 && std::is_sorted(axes, axes + rank - 1);
}

// The value of a float32 constant whose elements are all the same. Converters broadcast by multiplying with ones.
std::optional<float> uniform_value(const Tensor& tensor) {
  if (!tensor.constant || tensor.type != DType::kFloat32 || tensor.elements() == 0) return std::nullopt;
  const Constant::Bytes bytes = tensor.constant->bytes();
  const std::span values(reinterpret_cast<const float*>(bytes.get()), tensor.elements());
  if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) return std::nullopt;
  return values[0];
}

struct Scaling {
  const Tensor* input;
  float factor;
};

std::optional<Scaling> scaling_by(const Stage* stage) {
  const bool divides = is(stage, BinaryKind::kDiv);
  if (!divides && !is(stage, BinaryKind::kMul)) return std::nullopt;
  if (const auto value = uniform_value(stage->input(1)))
    return Scaling{stage->inputs[0], divides ? 1 / *value : *value};
  if (const auto value = uniform_value(stage->input(0)); value && !divides) return Scaling{stage->inputs[1], *value};
  return std::nullopt;
}

// An operand of the attention. Its axes are the rows of logits, and then the keys or a depth or both.
struct Source {
  StridedView view;
  float factor = 1;

  bool is_readable(DType type) const {
    if (view.tensor->type != type) return false;
    if (view.axes.size() == 2) return view.stride(1) == 1;
    return view.stride(1) && view.stride(2) && (view.stride(1) == 1 || view.stride(2) == 1);
  }
};

// Exporters repeat a boolean mask as floats, and compare those with zero.
const Tensor* same_truth_as(const Graph& graph, const Tensor& tensor) {
  const Stage* stage = graph.writer(tensor);
  const bool compares = is(stage, BinaryKind::kNotEqual) && float_scalar(stage->input(1)) == 0.0F;
  const bool casts = is(stage, UnaryKind::kCast) && stage->input().type == DType::kBool;
  return compares || casts ? stage->inputs[0] : nullptr;
}

// The earliest tensor from which the step can read the operand.
std::optional<Source> earliest(const Graph& graph, Source source, bool may_scale) {
  const DType type = source.view.tensor->type;
  std::optional<Source> found;
  while (true) {
    if (source.is_readable(type)) found = source;
    const Tensor& tensor = *source.view.tensor;
    std::optional<StridedView> view = source.view.before(graph);
    if (const Tensor* flags = type == DType::kBool ? same_truth_as(graph, tensor) : nullptr) {
      view = source.view.in_operand(*flags);
    } else if (const auto scaling = scaling_by(graph.writer(tensor)); scaling && (may_scale || scaling->factor == 1)) {
      view = source.view.in_operand(*scaling->input);
      source.factor *= scaling->factor;
    }
    if (!view) return found;
    source.view = *view;
  }
}

// One side of a product, with its matrices' other axis first and then the one that is summed over.
StridedView side_of(const Stage& product, size_t side) {
  const auto [transpose_a, transpose_b, asymmetric] = *product.as<ir::BatchMatMul>();
  const Shape& stored = product.input(side).shape;
  Shape shape = product.output().shape;
  const int rank = shape.rank();
  for (int axis = 0; axis < 2; ++axis) shape.set(rank - 1 - axis, stored.from_end(axis));
  const int summed = (side == 0 ? transpose_a : !transpose_b) ? rank - 2 : rank - 1;
  const int other = 2 * rank - 3 - summed;
  return {product.inputs[side],
          {loops_over(stored, shape, 0, rank - 2), loops_over(stored, shape, other, other + 1),
           loops_over(stored, shape, summed, summed + 1)},
          {}};
}

class Matcher {
 public:
  Matcher(Graph& graph, Stage& first) : graph_(graph), stages_{&first} {}

  void fuse() {
    const Stage& first = *stages_[0];
    // An einsum may put the keys first, and transpose the logits.
    const bool keys_first = swaps_last_axes(graph_.only_reader(first.output()));
    if (keys_first) stages_.push_back(graph_.only_reader(first.output()));
    const Shape logits = stages_.back()->output().shape;
    if (logits.from_end(0) < kFewestKeys || !follow_logits(logits.from_end(0))) return;
    const Stage& last = *stages_.back();
    if (last.output().elements() / last.output().shape.from_end(0) != logits.elements() / logits.from_end(0)) return;

    StridedView queries = side_of(first, keys_first ? 1 : 0);
    queries.axes[0].insert(queries.axes[0].end(), queries.axes[1].begin(), queries.axes[1].end());
    queries.axes.erase(queries.axes.begin() + 1);
    views_[Operand::kQueries] = queries;
    views_[Operand::kKeys] = shared_by(side_of(first, keys_first ? 0 : 1), logits.from_end(1));
    views_[Operand::kValues] = shared_by(side_of(last, 1), last.output().shape.from_end(1));
    std::swap(views_[Operand::kValues].axes[1], views_[Operand::kValues].axes[2]);
    views_[Operand::kOutput] = last_destination(graph_, by_rows(last.output(), last.output().shape));
    attention_.positions = logits.from_end(0);
    attention_.depth = static_cast<int>(queries.axes[1].empty() ? 1 : queries.axes[1][0].size);
    attention_.value_depth = last.output().shape.from_end(0);
    if (find_sources() && find_rows()) replace();
  }

 private:
  static StridedView shared_by(StridedView matrices, int queries) {
    if (queries > 1) matrices.axes[0].push_back({queries, 0});
    return matrices;
  }

  // Takes the stages up to the second product, if all fit.
  bool follow_logits(int positions) {
    for (bool weighed = false;;) {
      const Tensor& logits = stages_.back()->output();
      Stage* stage = graph_.only_reader(logits);
      if (stage == nullptr || std::ranges::count(stage->inputs, &logits) != 1) return false;
      stages_.push_back(stage);
      if (weighed && is_float_product(stage)) {
        return stage->inputs[0] == &logits && !stage->as<ir::BatchMatMul>()->transpose_a;
      }
      const Tensor& next = stage->output();
      if (next.type != DType::kFloat32 || next.elements() != logits.elements()) return false;
      if (is<ir::Reshape>(stage) && graph_.only_reader(next) != nullptr && next.shape.from_end(0) == positions) {
        continue;
      }
      if (weighed) return false;
      const auto* softmax = stage->as<ir::Softmax>();
      weighed = softmax != nullptr;
      if (weighed ? softmax->log || (softmax->beta != 1 && !scale(softmax->beta)) : !adjust(*stage, logits))
        return false;
    }
  }

  bool scale(float factor) {
    (attention_.cap != 0 ? attention_.cap : attention_.scale) *= factor;
    return views_[Operand::kMask].tensor == nullptr && factor != 0;
  }

  bool adjust(const Stage& stage, const Tensor& logits) {
    if (const auto scaling = scaling_by(&stage)) return scale(scaling->factor);
    StridedView& mask = views_[Operand::kMask];
    if (is(&stage, UnaryKind::kTanh)) return std::exchange(attention_.cap, 1) == 0 && mask.tensor == nullptr;
    // Of two terms, the first is the bias.
    if (views_[Operand::kBias].tensor != nullptr || (mask.tensor != nullptr && mask.tensor->type == DType::kBool)) {
      return false;
    }
    views_[Operand::kBias] = mask;
    if (is(&stage, BinaryKind::kAdd)) {
      mask = by_rows(other_input(stage, logits), stage.output().shape);
      return true;
    }
    if (!is<ir::Select>(&stage) || stage.input().type != DType::kBool) return false;
    attention_.true_hides = stage.inputs[2] == &logits;
    const std::optional<float> fill = uniform_value(stage.input(attention_.true_hides ? 1 : 2));
    attention_.fill = fill.value_or(0);
    mask = by_rows(stage.input(), stage.output().shape);
    return fill.has_value();
  }

  bool find_sources() {
    for (size_t i = 0; i < Operand::kOutput; ++i) {
      if (views_[i].tensor == nullptr) continue;
      const std::optional<Source> source = earliest(graph_, {views_[i]}, i <= Operand::kKeys);
      if (!source) return false;
      views_[i] = source->view;
      attention_.scale *= source->factor;
    }
    const auto strides = [](const StridedView& view) {
      return ir::Attention::Strides{view.stride(1).value_or(0), view.stride(2).value_or(0)};
    };
    attention_.keys = strides(views_[Operand::kKeys]);
    attention_.values = strides(views_[Operand::kValues]);
    return true;
  }

  bool find_rows() {
    std::array<Loops, Operand::kOperands> rows;
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = views_[views_[i].tensor != nullptr ? i : 0].axes[0];
    if (!align_loops(rows)) return false;
    for (size_t depth = 0; depth < rows[0].size(); ++depth) {
      ir::Attention::Axis& axis = attention_.rows.emplace_back(ir::Attention::Axis{rows[0][depth].size, {}});
      for (size_t i = 0; i < rows.size(); ++i)
        axis.strides[i] = views_[i].tensor != nullptr ? rows[i][depth].stride : 0;
    }
    return true;
  }

  void replace() {
    const StridedView& output = views_[Operand::kOutput];
    for (const Tensor* passed : output.passed) stages_.push_back(graph_.only_reader(*passed));
    ir::Op op{attention_, {}, {output.tensor}};
    for (size_t i = 0; i < Operand::kOutput; ++i) op.inputs.push_back(views_[i].tensor);
    Stage stage(std::move(op));
    stage.name = "ATTENTION";
    Stage& fused = graph_.replace(stages_, std::move(stage));
    for (size_t i = 0; i < Operand::kOutput; ++i) {
      for (const Tensor* passed : views_[i].passed) graph_.absorb_if_unread(*passed, fused);
    }
  }

  Graph& graph_;
  std::vector<Stage*> stages_;
  ir::Attention attention_;
  std::array<StridedView, Operand::kOperands> views_;
};

}  // namespace

void fuse_attention(Graph& graph) {
  graph.visit([&](Stage& stage) {
    if (is_float_product(&stage)) Matcher(graph, stage).fuse();
  });
}

}  // namespace fastlite::rewrite
