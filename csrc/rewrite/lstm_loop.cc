#include "rewrite/lstm_loop.h"

#include <algorithm>
#include <utility>

#include "rewrite/match.h"

namespace fastlite::rewrite {
namespace {

using Role = steps::LstmLoop::Role;
using enum ir::Unary::Kind;
using enum ir::Binary::Kind;

// Works back from the body's outputs.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), body_(graph.source().source()) {}

  std::optional<steps::LstmLoop> match() {
    const auto is_hidden = [this](const Tensor* output) { return match_cell(*output) && match_products(*output); };
    const auto hidden = std::ranges::find_if(graph_.outputs(), is_hidden);
    if (hidden == graph_.outputs().end()) return std::nullopt;
    hidden_ = *hidden;
    for (size_t position = 0; position < body_.inputs.size(); ++position) {
      const std::optional<Role> role = role_of(*graph_.source().tensors[body_.inputs[position]], position);
      if (!role) return std::nullopt;
      loop_.roles.push_back(*role);
    }
    const bool complete = loop_.roles[loop_.sequence] == Role::kKept && loop_.roles[loop_.time] == Role::kCounter &&
                          loop_.roles[loop_.hidden] == Role::kState && loop_.roles[loop_.cell] == Role::kState;
    return complete ? std::optional(std::move(loop_)) : std::nullopt;
  }

 private:
  // Sets `position` to the tensor's among the loop's values, if it is one.
  bool is_value(const Tensor& tensor, size_t& position) const {
    position = std::ranges::find(body_.inputs, tensor.index) - body_.inputs.begin();
    return position < body_.inputs.size();
  }
  const Tensor& next(size_t position) const { return *graph_.outputs()[position]; }

  // Whether the tensor is a sum or a product whose operands pass `test` in either order.
  bool is_made(const Tensor& tensor, ir::Binary::Kind kind, const auto& test) const {
    const Stage* stage = graph_.writer(tensor);
    return is(stage, kind) && stage->input(0).shape == stage->input(1).shape &&
           (test(stage->input(0), stage->input(1)) || test(stage->input(1), stage->input(0)));
  }
  const Tensor* before(const Tensor& tensor, ir::Unary::Kind activation) const {
    return is(graph_.writer(tensor), activation) ? &graph_.writer(tensor)->input() : nullptr;
  }

  // Keras's gates are in the order input, forget, candidate, output.
  bool is_gate(const Tensor& tensor, size_t gate) {
    const Tensor* sums = before(tensor, gate == 2 ? kTanh : kLogistic);
    const Stage* split = sums != nullptr ? graph_.writer(*sums) : nullptr;
    if (!is<ir::Split>(split) || split->outputs.size() != 4 || split->outputs[gate] != sums) return false;
    if (gate == 3) split_ = split;
    return split == split_;
  }

  bool match_cell(const Tensor& hidden) {
    const auto forgets = [&](const Tensor& gate, const Tensor& old) {
      return is_gate(gate, 1) && is_value(old, loop_.cell);
    };
    const auto admits = [&](const Tensor& gate, const Tensor& candidate) {
      return is_gate(gate, 0) && is_gate(candidate, 2);
    };
    const auto updates = [&](const Tensor& kept, const Tensor& admitted) {
      return is_made(kept, kMul, forgets) && is_made(admitted, kMul, admits);
    };
    const auto emits = [&](const Tensor& gate, const Tensor& squashed) {
      const Tensor* cell = before(squashed, kTanh);
      return cell != nullptr && is_gate(gate, 3) && is_made(*cell, kAdd, updates) && cell == &next(loop_.cell);
    };
    return hidden.type == DType::kFloat32 && hidden.shape.rank() == 2 && hidden.elements() > 0 &&
           is_made(hidden, kMul, emits) &&
           split_->input().shape == Shape{hidden.shape[0], 4 * int64_t{hidden.shape[1]}};
  }

  // The two products and the bias, however they are added up. A deeper sum has other terms too.
  void collect_terms(const Tensor& sum, Tensors& terms, int depth = 2) const {
    if (depth == 0 || !is(graph_.writer(sum), kAdd)) return terms.push_back(&sum);
    for (const Tensor* term : graph_.writer(sum)->inputs) collect_terms(*term, terms, depth - 1);
  }

  bool match_products(const Tensor& hidden) {
    Tensors terms;
    collect_terms(split_->input(), terms);
    const Tensor* bias = nullptr;
    std::vector<ir::Op> products;
    for (const Tensor* term : terms) {
      const Stage* product = graph_.writer(*term);
      if (term->constant && bias == nullptr && term->shape == Shape{split_->input().shape[1]}) {
        bias = term;
      } else if (is_plain_product(product)) {
        products.push_back(product->op());
      } else {
        return false;
      }
    }
    if (products.size() != 2) return false;
    if (is_item(products[1].input())) std::swap(products[0], products[1]);
    loop_.of_input = std::move(products[0]);
    loop_.of_hidden = std::move(products[1]);
    loop_.of_input.inputs.resize(3);
    if (bias != nullptr && std::exchange(loop_.of_input.inputs[2], bias) != nullptr) return false;
    return is_item(loop_.of_input.input()) && is_value(loop_.of_hidden.input(), loop_.hidden) &&
           &next(loop_.hidden) == &hidden;
  }

  bool is_plain_product(const Stage* stage) const {
    const auto is_fixed = [](const Tensor* input) { return input == nullptr || input->constant; };
    return is<ir::FullyConnected>(stage) && stage->as<ir::FullyConnected>()->clamp == FloatRange{} &&
           stage->input().type == DType::kFloat32 && stage->input().elements() > 0 &&
           stage->input(1).shape.rank() == 2 && stage->output().shape == split_->input().shape &&
           std::all_of(stage->inputs.begin() + 1, stage->inputs.end(), is_fixed);
  }

  bool is_item(const Tensor& tensor) {
    const Stage* gather = graph_.writer(unshaped(graph_, tensor));
    const auto* picks = as<ir::Gather>(gather);
    if (picks == nullptr || picks->axis != 0 || picks->batch_dims != 0) return false;
    loop_.length = gather->input().shape[0];
    return loop_.length > 0 && is_value(gather->input(), loop_.sequence) && is_value(gather->input(1), loop_.time);
  }

  std::optional<Role> role_of(const Tensor& value, size_t position) const {
    const Stage* writer = graph_.writer(next(position));
    if (&next(position) == &value) return Role::kKept;
    if (position == loop_.hidden || position == loop_.cell) return Role::kState;
    if (value.elements() == 1 && value.type == DType::kInt32 && increments(writer, value)) return Role::kCounter;
    if (&unshaped(graph_, next(position)) == hidden_) return Role::kLastResult;
    if (!is<ir::UpdateSlice>(writer) || writer->inputs[0] != &value || &unshaped(graph_, writer->input(1)) != hidden_) {
      return std::nullopt;
    }
    if (value.elements() == hidden_->elements() && is_all(writer->input(2), 0)) return Role::kLastResult;
    const Tensor* index = leading_scalar(graph_, writer->input(2), 0);
    const bool by_time = index != nullptr && index->index == body_.inputs[loop_.time] && writer->input(1).shape[0] == 1;
    const bool as_long = value.shape[0] == loop_.length && value.elements() == loop_.length * hidden_->elements();
    return by_time && as_long ? std::optional(Role::kAllResults) : std::nullopt;
  }

  const Graph& graph_;
  const model::Subgraph& body_;
  const Stage* split_ = nullptr;
  const Tensor* hidden_ = nullptr;
  steps::LstmLoop loop_;
};

}  // namespace

std::optional<steps::LstmLoop> match_lstm_loop(Graph& body) {
  const auto is_lowered = [](const Stage* stage) { return stage->lowered() != nullptr; };
  return std::ranges::all_of(body.sorted(), is_lowered) ? Matcher(body).match() : std::nullopt;
}

}  // namespace fastlite::rewrite
