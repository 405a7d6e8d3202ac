#include <algorithm>
#include <optional>
#include <unordered_map>

#include "rewrite/passes.h"
#include "steps/elementwise/program.h"

namespace fastlite::rewrite {
namespace {

bool contains(const auto& range, const auto* item) { return std::ranges::find(range, item) != range.end(); }

bool can_join(const Stage& stage) {
  return !stage.removed && stage.lowered() != nullptr && steps::can_join_program(stage.op());
}

// Where a part starts along the last axis of the stage's input, if it has adjacent elements of each of several rows.
// The schedule makes a view of one row's.
std::optional<int> first_channel(const Stage& cut, const Tensor& part) {
  const auto* slice = cut.as<ir::Slice>();
  if (slice == nullptr && cut.as<ir::Split>() == nullptr) return std::nullopt;
  const int last = part.shape.rank() - 1;
  Shape shape = cut.input().shape;
  if (last < 0 || shape.rank() != last + 1 || shape.elements(0, last) == 1 || shape == part.shape) return std::nullopt;
  shape.set(last, part.shape[last]);
  if (shape != part.shape) return std::nullopt;
  if (slice != nullptr) {
    const bool in_order = std::all_of(&slice->stride[0], &slice->stride[last] + 1, [](int step) { return step == 1; });
    return in_order && slice->size == shape ? std::optional(slice->begin[last]) : std::nullopt;
  }
  int first = 0;
  for (size_t i = 0; cut.outputs[i] != &part; ++i) first += cut.output(i).shape[last];
  return first;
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
      const auto is_cut = [this](const Tensor* input) { return source_of(*input).argument != input; };
      if (members_.size() > 1 || std::ranges::any_of(members_[0]->inputs, is_cut)) places_[&rewrite()] = place;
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

  // Channels that are cut out of a tensor for the group alone are read where they lie.
  steps::ProgramInput source_of(const Tensor& input) const {
    const Stage* cut = graph_.writer(input);
    const auto is_private = [this](const Tensor* part) { return graph_.is_private_to(*part, members_); };
    if (cut == nullptr || cut->lowered() == nullptr || !std::ranges::all_of(cut->outputs, is_private)) return {&input};
    const std::optional<int> first = first_channel(*cut, input);
    return first ? steps::ProgramInput{&input, &cut->input(), *first} : steps::ProgramInput{&input};
  }

  Stage& rewrite() {
    std::ranges::sort(members_, {}, [&](const Stage* member) { return places_.at(member); });
    std::vector<steps::ProgramInput> inputs;
    Tensors arguments, outputs;
    for (const Tensor* input : outside_inputs()) arguments.push_back(inputs.emplace_back(source_of(*input)).argument);
    std::vector<ir::Op> ops;
    for (const Stage* member : members_) {
      ops.push_back(member->op());
      if (member == members_.back() || !graph_.is_private_to(member->output(), members_)) {
        outputs.push_back(&member->output());
      }
    }
    const auto build = [=](const steps::Setup& setup) { return steps::compile_program(ops, inputs, outputs, setup); };
    Stage& program = graph_.replace(members_, Stage(arguments, outputs, build));
    for (const steps::ProgramInput& input : inputs) {
      if (input.argument != input.tensor) graph_.absorb_if_unread(*input.tensor, program);
    }
    return program;
  }

  Graph& graph_;
  std::vector<Stage*> order_;
  std::unordered_map<const Stage*, size_t> places_;
  std::vector<Stage*> members_;
};

}  // namespace

void fuse_elementwise(Graph& graph) { Grouper(graph).run(); }

}  // namespace fastlite::rewrite
