#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "steps/fusion.h"
#include "steps/step.h"

namespace fastlite::rewrite {

using ir::Tensor;
using ir::Tensors;

// A convolution or a matrix product with the epilogue that it has taken over.
struct Fused {
  ir::Op op;
  steps::Fusion fusion;
};

// One step to be.
struct Stage {
  // Of a whole pattern's step.
  using Builder = std::function<std::unique_ptr<steps::Step>(const steps::Setup&)>;
  // A table is looked up in. The file's own operator stands for a node that only its kernel can run.
  using Work = std::variant<ir::Op, Fused, steps::ByteTable, Builder, const model::Operator*>;

  explicit Stage(ir::Op lowered);
  // Its step takes those arguments.
  Stage(Tensors step_inputs, Tensors step_outputs, Work step_work);

  // Null unless the stage is a lowered operator and nothing more.
  const ir::Op* lowered() const { return std::get_if<ir::Op>(&work); }
  // The attributes, if the stage is that operator and nothing more.
  template <typename Kind>
  const Kind* as() const {
    return lowered() != nullptr ? lowered()->as<Kind>() : nullptr;
  }
  // Of a stage that is lowered or fused.
  const ir::Op& op() const { return lowered() != nullptr ? *lowered() : std::get<Fused>(work).op; }
  const Tensor& input(size_t i = 0) const { return *inputs[i]; }
  const Tensor& output(size_t i = 0) const { return *outputs[i]; }

  Tensors inputs;  // null where absent
  Tensors outputs;
  Work work;

  // The graph fills in the name, if it is empty, and the rest.
  std::string name;
  std::vector<int> nodes;  // the file's nodes that it covers
  int position = 0;        // where it prefers to run
  bool removed = false;
};

std::unique_ptr<steps::Step> compile(const Stage& stage, const steps::Setup& setup);

}  // namespace fastlite::rewrite
