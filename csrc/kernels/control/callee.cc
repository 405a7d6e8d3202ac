#include "kernels/control/callee.h"

namespace fastlite::kernels {
namespace {

// Whether its value is a fixed number of bytes.
bool is_plain(const Tensor& tensor) {
  return tensor.storage != Storage::kDynamic && tensor.type != DType::kString && tensor.type != DType::kVariant;
}

void expect_types(const Subgraph& subgraph, const std::vector<int>& indices, Tensors tensors, const char* role) {
  FL_CHECK(indices.size() == tensors.size(), "subgraph ", subgraph.index(), " has ", indices.size(), " ", role,
           "s; expected ", tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    FL_CHECK(tensors[i] != nullptr, "the value for ", role, " ", i, " of subgraph ", subgraph.index(), " is missing");
    const DType type = subgraph.tensor(indices[i]).type;
    FL_CHECK(type == tensors[i]->type, role, " ", i, " of subgraph ", subgraph.index(), " has type ", type,
             "; expected ", tensors[i]->type);
  }
}

}  // namespace

std::vector<int64_t> called_subgraphs(const model::Operator& op) {
  const model::Options& options = op.options;
  if (op.is_custom) return {};
  if (op.name == "WHILE") return {options.integer("cond_subgraph_index"), options.integer("body_subgraph_index")};
  if (op.name == "IF") return {options.integer("else_subgraph_index"), options.integer("then_subgraph_index")};
  if (op.name == "CALL_ONCE") return {options.integer("init_subgraph_index")};
  if (op.name == "STABLEHLO_CASE") return options.integers("branch_subgraph_indices");
  if (op.name == "STABLEHLO_COMPOSITE") return {options.integer("decomposition_subgraph_index")};
  return {};
}

Callee::Callee(Subgraph& subgraph) : subgraph_(&subgraph) {
  const model::Subgraph& source = subgraph.source();
  std::vector<bool> used(source.tensors.size());
  for (const int output : source.outputs) used[output] = true;
  for (const model::Operator& op : source.operators) {
    for (const int input : op.inputs) {
      if (input != model::kAbsent) used[input] = true;
    }
  }
  for (const int input : source.inputs) read_.push_back(used[input]);
}

void Callee::expect_arguments(Tensors arguments) const {
  expect_types(*subgraph_, subgraph_->source().inputs, arguments, "input");
}

void Callee::expect_results(Tensors results) const {
  expect_types(*subgraph_, subgraph_->source().outputs, results, "output");
}

void Callee::fit(Tensors arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& input = subgraph_->input(i);
    const bool fits =
        subgraph_->allocated() && (input.storage == Storage::kDynamic || input.shape == arguments[i]->shape);
    if (read_[i] && !fits) subgraph_->resize_input(input.index, arguments[i]->shape);
  }
  subgraph_->allocate();
}

std::optional<size_t> Callee::updated_argument(size_t result) const {
  const int input = subgraph_->plan().updated_inputs[result];
  return input >= 0 ? std::optional<size_t>(subgraph_->input_position(input)) : std::nullopt;
}

void Callee::call(Tensors arguments, Tensors results) {
  fit(arguments);
  lent_inputs_.assign(arguments.size(), nullptr);
  lent_outputs_.assign(results.size(), nullptr);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!read_[i]) continue;
    Tensor& input = subgraph_->input(i);
    if (is_plain(input) && input.bytes == arguments[i]->bytes) {
      lent_inputs_[i] = arguments[i]->data;
    } else {
      input.assign(*arguments[i]);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& output = subgraph_->output(i);
    if (!is_plain(output)) continue;
    if (results[i]->storage == Storage::kDynamic) results[i]->resize(output.shape);
    if (results[i]->bytes == output.bytes) lent_outputs_[i] = results[i]->data;
  }
  subgraph_->invoke({lent_inputs_, lent_outputs_});
  for (size_t i = 0; i < results.size(); ++i) {
    if (lent_outputs_[i] == nullptr) results[i]->assign(subgraph_->output(i));
  }
}

}  // namespace fastlite::kernels
