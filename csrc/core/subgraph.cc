#include "core/subgraph.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/inference.h"
#include "core/variables.h"

namespace fastlite {
namespace {

// Programs alternate between a few shapes; more than this would only hoard memory.
constexpr size_t kMostSparePlans = 8;
// An arena up to this size is kept, even if no plan in use needs it all.
constexpr size_t kLargestIdleArena = size_t{128} << 20;

constexpr const char* kNotReady = "Invoke called on a model that is not ready: call allocate_tensors() first";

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
  FL_CHECK(!busy_, "subgraph ", index_, " cannot be changed while it is running");
  allocated_ = false;
  replan();
  request_.dynamic.push_back(index);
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
  spare_plans_.push_back(std::move(plan));
  if (spare_plans_.size() > kMostSparePlans) spare_plans_.erase(spare_plans_.begin());
}

// Only one subgraph runs at each depth of nesting, so all their plans share one arena.
std::byte* Subgraph::reserve_arena() {
  if (context_.nesting >= std::ssize(context_.arenas)) context_.arenas.resize(context_.nesting + 1);
  Buffer& arena = context_.arenas[context_.nesting];
  if (arena.data() == nullptr || arena.size() < plan_->arena_bytes()) {
    arena = Buffer();  // first, so that the two never take memory at once
    arena = Buffer(plan_->arena_bytes());
  }
  return arena.data();
}

void Subgraph::trim_arena() {
  if (context_.nesting >= std::ssize(context_.arenas)) return;
  Buffer& arena = context_.arenas[context_.nesting];
  const auto needs_it = [&](const auto& graph) { return graph->plan().arena_bytes() >= arena.size(); };
  if (arena.size() > kLargestIdleArena && std::ranges::none_of(context_.subgraphs, needs_it)) arena = Buffer();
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
    trim_arena();
  }
  reserve_arena();
  allocated_ = true;
  if (!context_.keeps_variables) reset_variables();
}

void Subgraph::replan() {
  spare_plans_.clear();
  if (allocated_) {
    const std::unique_ptr<Plan> previous = activate(make_plan(PlanStage::kRunnable));
    for (const int output : source().outputs) {
      if (tensor(output).storage == Storage::kDynamic) tensor(output).assign(previous->tensors[output]);
    }
  } else if (!plan_->persistent.empty() || plan_->schedule) {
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
  FL_CHECK(allocated_, kNotReady);
  std::byte* const arena = reserve_arena();
  const Entered entered(context_, index_, busy_);
  for (const auto& [tensor, variable] : plan_->residents) reside(*tensor, context_.state.slot(variable));
  const std::span<void*> arguments = plan_->arguments;
  const auto outputs = std::ranges::transform(plan_->read, arguments.begin(), &Tensor::data).out;
  std::ranges::transform(plan_->written, outputs, &Tensor::data);
  plan_->schedule->run(
      {{arguments.begin(), outputs}, {outputs, arguments.end()}, arena, context_.pool, context_.profiler});
}

void Subgraph::invoke(const Loan& loan) {
  FL_CHECK(allocated_, kNotReady);
  FL_CHECK(!busy_, "subgraph ", index_, " is entered again while it is running");
  Borrower borrower(*this);
  borrower.take(loan);
  invoke();
  borrower.repay(loan);
}

std::shared_ptr<const ir::Expansion> Subgraph::expand(std::span<Tensor* const> arguments,
                                                      std::span<Tensor* const> results) {
  const Entered entered(context_, index_, busy_);
  return expand_call(context_, index_, arguments, results);
}

}  // namespace fastlite
