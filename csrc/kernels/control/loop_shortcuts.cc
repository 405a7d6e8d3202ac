#include "kernels/control/loop_shortcuts.h"

#include <algorithm>
#include <cstring>

namespace fastlite::kernels {
namespace {

// Enough rows for a matrix product to run at full speed; a loop that ends early wastes no more than these.
constexpr int64_t kRowsPerBatch = 128;

bool is_static(const Tensor& tensor) { return tensor.storage != Storage::kDynamic; }

}  // namespace

LoopShortcuts::LoopShortcuts(Subgraph& body) : body_(body) {
  const Context& context = body.context();
  if (context.settings.preserve_all_tensors) return;
  // A delegate of the user's may want the products.
  patterns_ = find_loop_patterns(*context.model, body.index(), context.settings.delegates.empty());
  for (const ListUpdate& update : patterns_.updates) body.keep(update.item);
  for (const SequenceProduct& product : patterns_.products) body.keep(result_of(product).index);
  body.hand_over(patterns_.nodes);
}

Tensor& LoopShortcuts::result_of(const SequenceProduct& product) const {
  return body_.tensor(body_.source().operators[product.node].outputs[0]);
}

bool LoopShortcuts::suits_plan() const {
  const auto is_counter = [&](int position) {
    return is_static(body_.input(position)) && body_.input(position).elements() == 1;
  };
  const auto suits_update = [&](const ListUpdate& update) {
    const Tensor& list = body_.input(update.list);
    const Tensor& item = body_.tensor(update.item);
    if (!is_counter(update.counter) || !is_static(list) || !is_static(item) || list.shape.rank() == 0) return false;
    Shape one = list.shape;
    one.set(0, 1);
    return item.shape == one && list.shape[0] > 0;
  };
  const auto suits_product = [&](const SequenceProduct& product) {
    const std::optional<ir::Op>& op = body_.plan().graph.nodes[product.node].lowered;
    return is_counter(product.counter) && op && op->as<ir::FullyConnected>() != nullptr &&
           body_.input(product.sequence).elements() > 0 && op->output().elements() > 0 &&
           op->output().type == DType::kFloat32 && op->input(1).shape.rank() == 2;
  };
  return std::ranges::all_of(patterns_.updates, suits_update) && std::ranges::all_of(patterns_.products, suits_product);
}

void LoopShortcuts::review() {
  if (!active() || suits_plan()) return;
  body_.take_back();
  body_.allocate();
}

bool LoopShortcuts::updates_in_place(int position) const {
  return active() && std::ranges::count(patterns_.updates, position, &ListUpdate::list) > 0;
}

size_t LoopShortcuts::prepare() {
  if (!active()) return 0;
  std::vector<Batch> batches;
  ScratchLayout layout;
  size_t step_bytes = 0;
  for (const SequenceProduct& product : patterns_.products) {
    ir::Op op = *body_.plan().graph.nodes[product.node].lowered;
    const Shape& weights = op.input(1).shape;
    const int64_t length = body_.input(product.sequence).shape[0];
    const int64_t rows = op.output().elements() / weights[0];
    const int64_t steps = divide_up(length, divide_up(length, divide_up(kRowsPerBatch, rows)));
    const ir::Tensor input = made_up(DType::kFloat32, {steps * rows, weights[1]});
    const ir::Tensor output = made_up(DType::kFloat32, {steps * rows, weights[0]});
    op.inputs[0] = &input;
    batches.push_back(
        {InnerStep(op.attributes, op.inputs, output, body_.context().pool.threads()), steps, layout.add(output)});
    step_bytes = std::max(step_bytes, batches.back().step.scratch_bytes());
  }
  batches_ = std::move(batches);
  step_scratch_ = layout.bytes();
  return step_scratch_ + step_bytes;
}

void LoopShortcuts::start_loop() {
  for (Batch& batch : batches_) batch.first = -batch.steps;
}

int64_t LoopShortcuts::index_into(const Tensor& sequence, int counter, bool clamps) const {
  const int64_t index = body_.input(counter).integer();
  const int64_t nearest = std::clamp<int64_t>(index, 0, sequence.shape[0] - 1);
  FL_CHECK(clamps || index == nearest, "its counter is ", index, ", which is out of range for a sequence of shape ",
           sequence.shape);
  return nearest;
}

void LoopShortcuts::before_iteration(std::byte* scratch) {
  if (!active()) return;
  for (size_t i = 0; i < batches_.size(); ++i) {
    const SequenceProduct& product = patterns_.products[i];
    const Tensor& sequence = body_.input(product.sequence);
    const int64_t index = index_into(sequence, product.counter, false);
    Batch& batch = batches_[i];
    if (index < batch.first || index >= batch.first + batch.steps) {
      batch.first = std::min(index, sequence.shape[0] - batch.steps);
      batch.step.run({sequence.data + batch.first * (sequence.bytes / sequence.shape[0])}, scratch + batch.offset,
                     scratch + step_scratch_, body_.context().pool);
    }
    const Tensor& result = result_of(product);
    std::memcpy(result.data, scratch + batch.offset + (index - batch.first) * result.bytes, result.bytes);
  }
}

void LoopShortcuts::after_iteration() const {
  if (!active()) return;
  for (const ListUpdate& update : patterns_.updates) {
    const Tensor& list = body_.input(update.list);
    Tensor& item = body_.tensor(update.item);
    item.pin();
    std::memmove(list.data + index_into(list, update.counter, update.clamps) * item.bytes, item.data, item.bytes);
  }
}

}  // namespace fastlite::kernels
