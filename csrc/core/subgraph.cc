#include "core/subgraph.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/interrupt.h"

namespace fastlite {
namespace {

// Programs alternate between a few shapes; more than this would only hoard memory.
constexpr size_t kMostSparePlans = 8;
constexpr size_t kMostSpareArenaBytes = size_t{128} << 20;

// Refuses recursion and runaway nesting while a subgraph is planned or run.
class Entered {
 public:
  Entered(Context& context, int subgraph, bool& busy) : context_(context), busy_(busy) {
    FL_CHECK(!busy, "subgraph ", subgraph, " is entered again while it is running");
    FL_CHECK(context.nesting < kMaxSubgraphNesting, "subgraphs are nested past the limit of ", kMaxSubgraphNesting);
    busy = true;
    ++context.nesting;
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    busy_ = false;
    --context_.nesting;
  }

 private:
  Context& context_;
  bool& busy_;
};

void reset_variable(const Tensor& variable) {
  std::memset(variable.data, variable.type == DType::kInt8 ? variable.zero_point() : 0, variable.bytes);
}

void inherit_memory(Tensor& heir, const Tensor& previous) {
  heir.owner = previous.owner;
  const bool keeps_strings = heir.type == DType::kString && previous.owner && heir.shape == previous.shape;
  heir.resize(heir.shape, keeps_strings ? previous.bytes : byte_size(heir.type, heir.shape));
  // An input may come with a stored value.
  if (const auto& initial = heir.source->constant; initial && !previous.owner && initial->size() == heir.bytes) {
    std::memcpy(heir.data, initial->bytes().get(), heir.bytes);
  }
  if (heir.source->is_variable && (!previous.owner || heir.shape != previous.shape)) reset_variable(heir);
}

}  // namespace

Subgraph::Subgraph(Context& context, int index)
    : context_(context), index_(index), input_positions_(source().tensors.size(), -1) {
  for (const int input : source().inputs) {
    input_positions_[input] = static_cast<int>(request_.input_shapes.size());
    request_.input_shapes.push_back(source().tensors[input].shape);
  }
  plan_ = make_plan(PlanStage::kStored);
}

Subgraph::~Subgraph() = default;

const Shape& Subgraph::shape(int index) const {
  const int position = input_position(index);
  return allocated_ || position < 0 ? tensor(index).shape : request_.input_shapes[position];
}

void Subgraph::resize_input(int index, const Shape& shape) {
  const int position = input_position(index);
  if (position < 0) reject("tensor ", index, " is not an input, so it cannot be resized");
  if (request_.input_shapes[position] == shape) return;
  FL_CHECK(!busy_, "subgraph ", index_, " cannot be resized while it is running");
  request_.input_shapes[position] = shape;
  allocated_ = false;
}

void Subgraph::cancel_resize() {
  if (plan_->stage != PlanStage::kRunnable) return;
  request_.input_shapes = plan_->input_shapes;
  allocated_ = true;
}

void Subgraph::make_dynamic(size_t position) {
  const int index = source().inputs[position];
  if (std::ranges::find(request_.dynamic, index) != request_.dynamic.end()) return;
  outdate_plans();
  request_.dynamic.push_back(index);
}

void Subgraph::hand_over(const std::vector<int>& nodes) {
  if (taken_back_ || nodes == request_.handed_over) return;
  outdate_plans();
  request_.handed_over = nodes;
}

void Subgraph::take_back() {
  hand_over({});
  taken_back_ = true;
}

void Subgraph::outdate_plans() {
  FL_CHECK(!busy_, "subgraph ", index_, " cannot be changed while it is running");
  allocated_ = false;
  replan();
}

std::unique_ptr<Plan> Subgraph::make_plan(PlanStage stage) {
  const Entered entered(context_, index_, busy_);
  return build_plan(context_, index_, request_, stage, delegate_states_);
}

std::unique_ptr<Plan> Subgraph::take_spare_plan() {
  const auto spare =
      std::ranges::find_if(spare_plans_, [&](const auto& plan) { return plan->input_shapes == request_.input_shapes; });
  if (spare == spare_plans_.end()) return nullptr;
  std::unique_ptr<Plan> plan = std::move(*spare);
  spare_plans_.erase(spare);
  return plan;
}

void Subgraph::keep_spare_plan(std::unique_ptr<Plan> plan) {
  if (plan->stage != PlanStage::kRunnable) return;
  size_t arena_bytes = plan->arena.size();
  for (const auto& spare : spare_plans_) arena_bytes += spare->arena.size();
  spare_plans_.push_back(std::move(plan));
  while (spare_plans_.size() > kMostSparePlans || arena_bytes > kMostSpareArenaBytes) {
    arena_bytes -= spare_plans_.front()->arena.size();
    spare_plans_.erase(spare_plans_.begin());
  }
}

// Returns the plan that was in use.
std::unique_ptr<Plan> Subgraph::activate(std::unique_ptr<Plan> plan) {
  for (const int index : plan->persistent) inherit_memory(plan->tensors[index], tensor(index));
  for (const int index : plan_->persistent) tensor(index).owner = nullptr;
  return std::exchange(plan_, std::move(plan));
}

void Subgraph::allocate() {
  if (allocated_) return;
  if (plan_->stage != PlanStage::kRunnable || plan_->input_shapes != request_.input_shapes) {
    std::unique_ptr<Plan> plan = take_spare_plan();
    keep_spare_plan(activate(plan ? std::move(plan) : make_plan(PlanStage::kRunnable)));
  }
  allocated_ = true;
  if (!context_.keeps_variables) reset_variables();
}

void Subgraph::keep(int index) {
  if (std::ranges::find(request_.kept, index) == request_.kept.end()) request_.kept.push_back(index);
}

void Subgraph::replan() {
  spare_plans_.clear();
  if (allocated_) {
    const std::unique_ptr<Plan> previous = activate(make_plan(PlanStage::kRunnable));
    for (const int output : source().outputs) {
      if (tensor(output).storage == Storage::kDynamic) tensor(output).assign(previous->tensors[output]);
    }
  } else if (!plan_->persistent.empty() || !plan_->steps.empty()) {
    // A resize is pending: the plan still holds the inputs, but must not run again.
    plan_->stage = PlanStage::kClaimed;
  } else {
    plan_ = make_plan(context_.settings.delegates.empty() ? PlanStage::kStored : PlanStage::kClaimed);
  }
}

void Subgraph::reset_variables() {
  for (const int index : plan_->persistent) {
    if (tensor(index).source->is_variable) reset_variable(tensor(index));
  }
}

void Subgraph::invoke() {
  FL_CHECK(allocated_, "Invoke called on a model that is not ready: call allocate_tensors() first");
  const Entered entered(context_, index_, busy_);
  // A graph with a smaller arena for each thread ends too soon to need checks between its operators.
  constexpr size_t kSmallestInterruptibleBytes = 16 << 10;
  const bool interruptible =
      plan_->dynamic || plan_->arena.size() >= kSmallestInterruptibleBytes * context_.pool.threads();
  for (const std::unique_ptr<PlanStep>& step : plan_->steps) {
    if (interruptible) check_interrupt();
    try {
      if (context_.profiler == nullptr) [[likely]] {
        step->run();
      } else {
        const Profiler::Scope scope(*context_.profiler, step->name(), step->backend(), index_, step->nodes());
        step->run();
      }
    } catch (const Error&) {
      rethrow_at(*step, index_);
    }
  }
}

}  // namespace fastlite
