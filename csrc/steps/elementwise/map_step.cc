#include "steps/elementwise/map_step.h"

#include <algorithm>

#include "base/error.h"

namespace fastlite::steps {
namespace {

std::vector<Broadcast::Operand> operands_of(const ir::Op& op, const Elementwise& elementwise) {
  std::vector<Broadcast::Operand> operands;
  for (const ir::Tensor* input : std::span(op.inputs).subspan(elementwise.first_input, elementwise.input_count)) {
    operands.push_back({input->shape, element_size(input->type)});
  }
  return operands;
}

class MapStep final : public RowWiseStep {
 public:
  MapStep(const ir::Op& op, Elementwise elementwise)
      : RowWiseStep(op.inputs, op.output()),
        map_(std::move(elementwise.map), operands_of(op, elementwise), op.output().shape,
             element_size(op.output().type), elementwise.grain),
        check_(std::move(elementwise.check)),
        first_input_(elementwise.first_input),
        last_input_(first_input_ + elementwise.input_count - 1),
        checked_elements_(op.output().elements() > 0 ? op.input(last_input_).elements() : 0) {}

  void run(const ir::Arguments& arguments) override {
    if (check_) check_.apply(arguments.inputs[last_input_], nullptr, checked_elements_);
    map_.run(&arguments.inputs[first_input_], arguments.outputs[0], arguments.pool);
  }

  bool splits_by_rows() const override { return !check_ && RowWiseStep::splits_by_rows(); }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    map_.run_part(&arguments.inputs[first_input_], arguments.outputs[0], rows.begin * row_elements(),
                  rows.end * row_elements());
  }

 private:
  BroadcastMap map_;
  compute::Map check_;
  size_t first_input_;
  size_t last_input_;
  size_t checked_elements_;
};

}  // namespace

BroadcastMap::BroadcastMap(compute::Map map, std::span<const Broadcast::Operand> operands, const Shape& output,
                           size_t output_size, int64_t grain)
    : map_(std::move(map)),
      broadcast_(output, operands),
      output_size_(output_size),
      grain_(divide_up(grain, broadcast_.unit())) {
  const int64_t elements = output.elements();
  const auto is_whole = [&](const Broadcast::Operand& operand) { return operand.shape.elements() == elements; };
  if (elements < 2 * grain && std::ranges::all_of(operands, is_whole)) whole_ = elements;
}

void BroadcastMap::run(const void* const* operands, void* output, ThreadPool& pool) const {
  if (whole_ > 0) return map_(operands, output, whole_);
  broadcast_.share(pool, grain_, [&](int64_t first, int64_t end, int) { run_units(operands, output, first, end); });
}

void BroadcastMap::run_part(const void* const* operands, void* output, int64_t first, int64_t end) const {
  run_units(operands, output, first / broadcast_.unit(), end / broadcast_.unit());
}

void BroadcastMap::run_units(const void* const* operands, void* output, int64_t first, int64_t end) const {
  alignas(kAlignment) std::byte buffers[kMostOperands * Broadcast::kBufferBytes];
  broadcast_.walk(operands, first, end, buffers, [&](const void* const* dense, int64_t index, size_t count) {
    map_(dense, static_cast<std::byte*>(output) + index * output_size_, count);
  });
}

RowWiseStep::RowWiseStep(std::span<const ir::Tensor* const> inputs, const ir::Tensor& output) {
  if (output.shape.rank() != 4 || output.shape[0] != 1) return;
  row_elements_ = output.shape.elements(2, 4);
  for (size_t i = 0; i < inputs.size(); ++i) one_row_ |= (inputs[i]->shape.from_end(2) == 1 ? 1U : 0U) << i;
}

std::unique_ptr<Step> make_map_step(const ir::Op& op, Elementwise elementwise) {
  FL_CHECK(elementwise.map, "there is no implementation from ", op.inputs.back()->type, " to ", op.output().type);
  return std::make_unique<MapStep>(op, std::move(elementwise));
}

}  // namespace fastlite::steps
