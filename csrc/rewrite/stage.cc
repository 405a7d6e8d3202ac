#include "rewrite/stage.h"

#include <utility>

#include "compute/elementwise/quantized.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::rewrite {

Stage::Stage(ir::Op lowered) : inputs(lowered.inputs), outputs(lowered.outputs), work(std::move(lowered)) {}

Stage::Stage(Tensors step_inputs, Tensors step_outputs, Work step_work)
    : inputs(std::move(step_inputs)), outputs(std::move(step_outputs)), work(std::move(step_work)) {}

std::unique_ptr<steps::Step> compile(const Stage& stage, const steps::Setup& setup) {
  if (const ir::Op* op = stage.lowered()) return steps::compile(*op, setup);
  if (const auto* build = std::get_if<Stage::Builder>(&stage.work)) return (*build)(setup);
  if (const auto* table = std::get_if<steps::ByteTable>(&stage.work)) {
    return steps::make_map_step({ir::Unary{}, stage.inputs, stage.outputs}, {compute::look_up_bytes(*table)});
  }
  const auto& [op, fusion] = std::get<Fused>(stage.work);
  return (op.as<ir::DepthwiseConv>() != nullptr ? steps::compile_depthwise_conv : steps::compile_dense)(op, setup,
                                                                                                        fusion);
}

}  // namespace fastlite::rewrite
