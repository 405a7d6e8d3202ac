#include "delegates/xnnpack/xnnpack_delegate.h"

#include "base/error.h"
#include "delegates/xnnpack/merge.h"
#include "delegates/xnnpack/operators.h"
#include "delegates/xnnpack/program.h"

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

std::string decline_node(const ir::Node& node) {
  const auto lacking = [&] { return text("XNNPACK has no ", node.source->name, " operator"); };
  if (!node.lowered) return lacking();
  const ir::Op& op = *node.lowered;
  return std::visit(
      [&]<typename Kind>(const Kind& kind) {
        if constexpr (Supported<Kind>) {
          if (auto reason = decline_tensors(op.inputs); !reason.empty()) return reason;
          if (auto reason = decline_tensors(op.outputs); !reason.empty()) return reason;
          std::string reason = decline(kind, op);
          return reason == kNoOperator ? lacking() : reason;
        } else {
          return lacking();
        }
      },
      op.attributes);
}

class XnnpackDelegate final : public ir::Delegate {
 public:
  std::string name() const override { return std::string(kBackend); }

  std::vector<std::string> claim(const ir::Site& site, std::span<const int> candidates) override {
    std::vector<std::string> reasons;
    reasons.reserve(candidates.size());
    for (const int node : candidates) reasons.push_back(decline_node(site.graph.nodes[node]));
    return reasons;
  }

  std::unique_ptr<ir::Executable> compile(const ir::Site& site, const ir::Partition& partition) override {
    initialize();
    auto program = std::make_unique<Program>(site, partition);
    for (Merged& merged : merge_nodes(site.graph, partition)) {
      const ir::Op& op = merged.op;
      program->begin(op, std::move(merged.name), std::move(merged.nodes));
      std::visit(
          [&]<typename Kind>(const Kind& kind) {
            if constexpr (Supported<Kind>) emit(kind, op, *program);
          },
          op.attributes);
    }
    program->finish();
    return program;
  }
};

}  // namespace
}  // namespace fastlite::xnnpack

std::shared_ptr<fastlite::ir::Delegate> fastlite::make_xnnpack_delegate() {
  return std::make_shared<xnnpack::XnnpackDelegate>();
}
