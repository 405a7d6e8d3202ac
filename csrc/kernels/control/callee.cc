#include "kernels/control/callee.h"

namespace fastlite::kernels {
namespace {

// Below this a copy costs less than a delegate's setting up for a new address.
constexpr size_t kSmallestLoan = 1024;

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

void Callee::call(Tensors arguments, Tensors results) const {
  fit(arguments);
  Loans loans(*subgraph_);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (read_[i]) loans.pass(*arguments[i], subgraph_->input(i));
  }
  for (size_t i = 0; i < results.size(); ++i) loans.receive(subgraph_->output(i), *results[i]);
  subgraph_->invoke();
  for (size_t i = 0; i < results.size(); ++i) results[i]->assign(subgraph_->output(i));
}

bool Loans::can_borrow(const Tensor& tensor) const {
  return allowed_ && tensor.bytes >= kSmallestLoan && tensor.storage == Storage::kPersistent &&
         tensor.type != DType::kString && !tensor.source->is_variable && tensor.data == tensor.owner->data();
}

void Loans::pass(const Tensor& argument, Tensor& input) {
  if (can_borrow(input) && input.bytes == argument.bytes) {
    input.data = argument.data;
    outstanding_ = true;
  } else {
    if (input.owner) input.data = input.owner->data();
    input.assign(argument);
  }
}

void Loans::receive(Tensor& output, Tensor& result) {
  if (!can_borrow(output)) return;
  if (result.storage == Storage::kDynamic) result.resize(output.shape);
  if (result.bytes != output.bytes) return;
  output.data = result.data;
  outstanding_ = true;
}

void Loans::settle() {
  if (!outstanding_) return;
  outstanding_ = false;
  for (const int index : subgraph_.plan().persistent) {
    Tensor& tensor = subgraph_.tensor(index);
    tensor.data = tensor.owner->data();
  }
}

}  // namespace fastlite::kernels
