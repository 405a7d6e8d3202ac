#include "kernels/control/loop_patterns.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "kernels/control/callee.h"

namespace fastlite::kernels {
namespace {

using model::Operator;

int count_callers(const model::Model& model, int subgraph) {
  auto callers = std::ranges::count(model.signatures, subgraph, &model::Signature::subgraph) + (subgraph == 0 ? 1 : 0);
  for (const model::Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) callers += std::ranges::count(called_subgraphs(op), subgraph);
  }
  return static_cast<int>(callers);
}

class Matcher {
 public:
  explicit Matcher(const model::Subgraph& body)
      : body_(body), writers_(body.tensors.size()), uses_(body.tensors.size()) {
    for (const Operator& op : body.operators) {
      if (op.outputs.size() == 1 && op.outputs[0] != model::kAbsent) writers_[op.outputs[0]] = &op;
      for (const int input : op.inputs) {
        if (input != model::kAbsent) ++uses_[input];
      }
    }
    for (const int output : body.outputs) ++uses_[output];
  }

  std::optional<ListUpdate> list_update(int position) const {
    const int list = body_.inputs[position];
    const int updated = body_.outputs[position];
    if (uses_[updated] != 1 || std::ranges::count(body_.outputs, list) > 0) return {};
    std::optional<ListUpdate> update;
    if (const Operator* op = writer(updated, "DYNAMIC_UPDATE_SLICE", 3); op != nullptr && op->inputs[0] == list) {
      update = {position, position_of(leading_scalar(op->inputs[2], 0)), op->inputs[1], true};
    } else if (const Operator* join = concatenation(updated, 3)) {
      const Operator* head = writer(join->inputs[0], "SLICE", 3);
      const Operator* tail = writer(join->inputs[2], "SLICE", 3);
      if (head == nullptr || tail == nullptr || head->inputs[0] != list || tail->inputs[0] != list) return {};
      const int counter = leading_scalar(head->inputs[2], -1);
      if (!is_all(head->inputs[1], 0) || !is_all(tail->inputs[2], -1) ||
          !is_successor(leading_scalar(tail->inputs[1], 0), counter)) {
        return {};
      }
      update = {position, position_of(counter), join->inputs[1], false};
    }
    if (!update || update->counter < 0 || position_of(update->item) >= 0 || !same_values(list, update->item) ||
        !same_values(list, updated))
      return {};
    return update;
  }

  std::optional<SequenceProduct> sequence_product(int node) const {
    const Operator& op = body_.operators[node];
    if (op.is_custom || op.name != "FULLY_CONNECTED" || op.inputs.empty() || op.outputs.size() != 1) return {};
    const Operator* gather = writer(op.inputs[0], "GATHER", 2);
    if (gather == nullptr || gather->options.integer("axis") != 0 || gather->options.integer("batch_dims") != 0)
      return {};
    const int sequence = position_of(gather->inputs[0]);
    const int counter = position_of(gather->inputs[1]);
    const bool found = sequence >= 0 && counter >= 0 && body_.outputs[sequence] == body_.inputs[sequence] &&
                       body_.tensors[op.inputs[0]].type == DType::kFloat32 &&
                       is_successor(body_.outputs[counter], body_.inputs[counter]) &&
                       std::all_of(op.inputs.begin() + 1, op.inputs.end(), [&](int input) { return is_fixed(input); });
    return found ? std::optional(SequenceProduct{sequence, counter, node}) : std::nullopt;
  }

  // Adds the node that writes a tensor, and the copies and index arithmetic that serve only that node.
  void retire(int tensor, std::vector<int>& nodes) {
    const Operator& op = *writers_[tensor];
    nodes.push_back(static_cast<int>(&op - body_.operators.data()));
    for (const int input : op.inputs) {
      if (input == model::kAbsent || --uses_[input] > 0 || writers_[input] == nullptr) continue;
      const std::string_view name = writers_[input]->name;
      const bool computes_index = name == "CONCATENATION" || name == "RESHAPE" || name == "EXPAND_DIMS";
      if (name == "SLICE" || name == "GATHER" || (computes_index && body_.tensors[input].type == DType::kInt32)) {
        retire(input, nodes);
      }
    }
  }

  void add_use(int tensor) { ++uses_[tensor]; }

 private:
  const Operator* writer(int tensor, std::string_view name, size_t inputs) const {
    const Operator* op = tensor != model::kAbsent ? writers_[tensor] : nullptr;
    const bool matches = op != nullptr && !op->is_custom && op->name == name && op->inputs.size() == inputs &&
                         std::ranges::count(op->inputs, model::kAbsent) == 0;
    return matches ? op : nullptr;
  }

  static bool has_activation(const Operator& op) { return op.options.integer("fused_activation_function") != 0; }

  // Along the first axis.
  const Operator* concatenation(int tensor, size_t inputs) const {
    const Operator* op = writer(tensor, "CONCATENATION", inputs);
    return op != nullptr && op->options.integer("axis") == 0 && !has_activation(*op) ? op : nullptr;
  }

  // -1 unless the tensor is one of the loop's values, and only one.
  int position_of(int tensor) const {
    if (std::ranges::count(body_.inputs, tensor) != 1) return -1;
    return static_cast<int>(std::ranges::find(body_.inputs, tensor) - body_.inputs.begin());
  }

  bool is_stored(int tensor) const {
    const model::Tensor& stored = body_.tensors[tensor];
    return stored.constant && !stored.is_variable && writers_[tensor] == nullptr &&
           std::ranges::count(body_.inputs, tensor) == 0;
  }

  bool is_fixed(int tensor) const {
    const Operator* widening = writer(tensor, "DEQUANTIZE", 1);
    return tensor == model::kAbsent || is_stored(widening != nullptr ? widening->inputs[0] : tensor);
  }

  bool is_all(int tensor, int32_t value) const {
    const model::Tensor& stored = body_.tensors[tensor];
    if (!is_stored(tensor) || stored.type != DType::kInt32) return false;
    const Constant::Bytes bytes = stored.constant->bytes();
    const auto* values = reinterpret_cast<const int32_t*>(bytes.get());
    return std::count(values, values + stored.shape.elements(), value) == stored.shape.elements();
  }

  bool is_successor(int tensor, int counter) const {
    const Operator* sum = writer(tensor, "ADD", 2);
    return sum != nullptr && sum->inputs[0] == counter && is_all(sum->inputs[1], 1) && !has_activation(*sum);
  }

  // The x of a vector [x, rest, rest, ...], or kAbsent.
  int leading_scalar(int vector, int32_t rest) const {
    const Operator* join = concatenation(vector, 2);
    if (join != nullptr && !is_all(join->inputs[1], rest)) return model::kAbsent;
    const int first = join != nullptr ? join->inputs[0] : vector;
    for (const std::string_view name : {"RESHAPE", "EXPAND_DIMS"}) {
      if (const Operator* view = writer(first, name, 2)) return view->inputs[0];
    }
    return model::kAbsent;
  }

  bool same_values(int a, int b) const {
    const model::Tensor& first = body_.tensors[a];
    const model::Tensor& second = body_.tensors[b];
    return element_bits(first.type) >= 8 && first.type == second.type && first.quantization == second.quantization;
  }

  const model::Subgraph& body_;
  std::vector<const Operator*> writers_;  // by tensor; only nodes with one output
  std::vector<int> uses_;                 // by tensor
};

}  // namespace

LoopPatterns find_loop_patterns(const model::Model& model, int body, bool with_products) {
  const model::Subgraph& source = model.subgraphs[body];
  Matcher matcher(source);
  LoopPatterns found;
  for (int position = 0; position < std::ssize(source.inputs); ++position) {
    if (const auto update = matcher.list_update(position)) found.updates.push_back(*update);
  }
  for (int node = 0; with_products && node < std::ssize(source.operators); ++node) {
    if (const auto product = matcher.sequence_product(node)) found.products.push_back(*product);
  }
  if ((found.updates.empty() && found.products.empty()) || count_callers(model, body) != 1) return {};
  for (const ListUpdate& update : found.updates) matcher.add_use(update.item);
  for (const ListUpdate& update : found.updates) matcher.retire(source.outputs[update.list], found.nodes);
  for (const SequenceProduct& product : found.products) {
    matcher.retire(source.operators[product.node].outputs[0], found.nodes);
  }
  return found;
}

}  // namespace fastlite::kernels
