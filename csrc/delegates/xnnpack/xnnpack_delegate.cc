#include "delegates/xnnpack/xnnpack_delegate.h"

#include "base/error.h"
#include "delegates/xnnpack/operators.h"
#include "rewrite/pipeline.h"
#include "schedule/schedule.h"

namespace fastlite::xnnpack {
namespace {

template <typename Kind>
concept Supported = requires(const Kind& kind, const ir::Op& op) { decline(kind, op); };

// The limits that all operators share.
std::string decline_tensors(const std::vector<const ir::Tensor*>& tensors) {
  for (const ir::Tensor* tensor : tensors) {
    if (tensor == nullptr) continue;
    if (tensor->shape.rank() > XNN_MAX_TENSOR_DIMS) {
      return text("rank ", tensor->shape.rank(), " is over XNNPACK's limit of ", XNN_MAX_TENSOR_DIMS);
    }
    if (tensor->elements() == 0) return text("a tensor of shape ", tensor->shape, " is empty");
  }
  return {};
}

std::string decline_op(const ir::Op& op) {
  return std::visit(
      [&]<typename Kind>(const Kind& kind) {
        if constexpr (Supported<Kind>) {
          if (auto reason = decline_tensors(op.inputs); !reason.empty()) return reason;
          if (auto reason = decline_tensors(op.outputs); !reason.empty()) return reason;
          return decline(kind, op);
        } else {
          return std::string(kNoOperator);
        }
      },
      op.attributes);
}

std::string decline_node(const ir::Node& node) {
  std::string reason = node.ops().empty() ? kNoOperator : "";
  for (const ir::Op& op : node.ops()) {
    if (reason.empty()) reason = decline_op(op);
  }
  return reason == kNoOperator ? text("XNNPACK has no ", node.source->name, " operator") : reason;
}

std::unique_ptr<Program> compile_op(const ir::Op& op, ThreadPool& pool) {
  auto program = std::make_unique<Program>(op, pool);
  std::visit(
      [&]<typename Kind>(const Kind& kind) {
        if constexpr (Supported<Kind>) emit(kind, op, *program);
      },
      op.attributes);
  return program;
}

class XnnpackDelegate final : public ir::Delegate {
 public:
  std::string name() const override { return "xnnpack"; }

  std::vector<std::string> claim(const ir::Site& site, std::span<const int> candidates) override {
    std::vector<std::string> reasons;
    reasons.reserve(candidates.size());
    for (const int node : candidates) reasons.push_back(decline_node(site.graph.nodes[node]));
    return reasons;
  }

  std::unique_ptr<ir::Executable> compile(const ir::Site& site, const ir::Partition& partition) override {
    initialize();
    rewrite::Graph graph(site.graph, partition);
    rewrite::run_plain_passes(graph, [](const ir::Op& op) { return decline_op(op).empty(); });
    std::vector<schedule::Call> calls;
    for (const rewrite::Stage* stage : graph.sorted()) {
      calls.push_back({stage->inputs, stage->outputs, compile_op(stage->op(), site.pool),
                       schedule::describe_copy(stage->op()), stage->name, name(), nodes_of(*stage)});
    }
    return std::make_unique<schedule::Schedule>(graph.inputs(), graph.outputs(), std::move(calls),
                                                schedule::partition_options(site.graph));
  }
};

}  // namespace
}  // namespace fastlite::xnnpack

std::shared_ptr<fastlite::ir::Delegate> fastlite::make_xnnpack_delegate() {
  return std::make_shared<xnnpack::XnnpackDelegate>();
}
