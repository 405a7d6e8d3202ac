#include <algorithm>
#include <unordered_map>

#include "rewrite/passes.h"
#include "steps/elementwise/program.h"

namespace fastlite::rewrite {
namespace {

bool contains(const auto& range, const auto* item) { return std::ranges::find(range, item) != range.end(); }

bool can_join(const Stage& stage) {
  return !stage.removed && stage.lowered() != nullptr && steps::can_join_program(stage.op());
}

// Grows each group backwards from its last stage, in whose place it runs.
class Grouper {
 public:
  explicit Grouper(Graph& graph) : graph_(graph), order_(graph.sorted()) {
    for (size_t i = 0; i < order_.size(); ++i) places_[order_[i]] = i;
  }

  void run() {
    for (size_t place = order_.size(); place-- > 0;) {
      if (!can_join(*order_[place])) continue;
      members_ = {order_[place]};
      while (Stage* next = members_.size() < steps::kMostProgramOps ? next_member() : nullptr) members_.push_back(next);
      if (members_.size() > 1) places_[&rewrite()] = place;
    }
  }

 private:
  Tensors outside_inputs() const {
    Tensors inputs;
    for (const Stage* member : members_) {
      for (const Tensor* input : member->inputs) {
        if (!contains(members_, graph_.writer(*input)) && !contains(inputs, input)) inputs.push_back(input);
      }
    }
    return inputs;
  }

  // A stage can wait for the group if all its other readers come after the group anyway.
  Stage* next_member() const {
    const Stage& last = *members_[0];
    const auto can_wait = [&](const Stage* reader) {
      return contains(members_, reader) || places_.at(reader) > places_.at(&last);
    };
    const Tensors inputs = outside_inputs();
    for (const Tensor* input : inputs) {
      Stage* writer = graph_.writer(*input);
      if (writer != nullptr && input->shape == last.output().shape &&
          inputs.size() - 1 + writer->inputs.size() <= steps::kMostProgramInputs &&
          std::ranges::all_of(graph_.readers(*input), can_wait) && can_join(*writer)) {
        return writer;
      }
    }
    return nullptr;
  }

  Stage& rewrite() {
    std::ranges::sort(members_, {}, [&](const Stage* member) { return places_.at(member); });
    const Tensors inputs = outside_inputs();
    Tensors outputs;
    std::vector<ir::Op> ops;
    for (const Stage* member : members_) {
      ops.push_back(member->op());
      if (member == members_.back() || !graph_.is_private_to(member->output(), members_)) {
        outputs.push_back(&member->output());
      }
    }
    const auto build = [=](const steps::Setup& setup) { return steps::compile_program(ops, inputs, outputs, setup); };
    return graph_.replace(members_, Stage(inputs, outputs, build));
  }

  Graph& graph_;
  std::vector<Stage*> order_;
  std::unordered_map<const Stage*, size_t> places_;
  std::vector<Stage*> members_;
};

}  // namespace

void fuse_elementwise(Graph& graph) { Grouper(graph).run(); }

}  // namespace fastlite::rewrite
