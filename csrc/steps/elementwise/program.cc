#include "steps/elementwise/program.h"

#include <algorithm>
#include <optional>

#include "compute/elementwise/elementwise.h"
#include "steps/elementwise/maps.h"

namespace fastlite::steps {
namespace {

using Tensors = std::vector<const ir::Tensor*>;

constexpr int64_t kBlock = Broadcast::kBlockBytes / sizeof(float);

struct Instruction {
  compute::Map map;
  Tensors inputs;
  const ir::Tensor* output;
  int64_t grain;
};

Elementwise elementwise_of(const ir::Op& op) {
  if (op.as<ir::Unary>() != nullptr) return unary_map(op, Rounding::kXnnpack);
  if (op.as<ir::Binary>() != nullptr) return binary_map(op, Rounding::kXnnpack);
  if (op.as<ir::Select>() != nullptr) return select_map(op);
  const size_t depth = op.input().shape.from_end(0);
  const auto on_rows = [depth, softmax = *op.as<ir::Softmax>()](compute::Map::Inputs inputs, void* output,
                                                                size_t count) {
    run_softmax(softmax, static_cast<const float*>(inputs[0]), static_cast<float*>(output), count / depth, depth);
  };
  return {compute::Map::from(on_rows), kCostlyGrain};
}

bool is_float_binary(const ir::Op& op, BinaryKind kind) {
  const auto* binary = op.as<ir::Binary>();
  return binary != nullptr && binary->kind == kind && op.output().type == DType::kFloat32;
}

bool is_plain_product(const ir::Op& op) {
  return is_float_binary(op, BinaryKind::kMul) && op.as<ir::Binary>()->clamp == FloatRange{};
}

// One instruction for `second` and for `first`, whose result it reads, if there is such.
std::optional<Instruction> joined(const ir::Op& first, const ir::Op& second) {
  const ir::Tensor* other = second.inputs[second.inputs[0] == first.outputs[0] ? second.inputs.size() - 1 : 0];
  if (is_plain_product(first) && is_float_binary(second, BinaryKind::kAdd)) {
    const compute::Map map = compute::multiply_add(second.as<ir::Binary>()->clamp);
    return {{map, {first.inputs[0], first.inputs[1], other}, second.outputs[0], kCheapGrain}};
  }
  const auto* unary = first.as<ir::Unary>();
  if (unary != nullptr && unary->kind == UnaryKind::kLogistic && is_plain_product(second) && other == first.inputs[0]) {
    return {{compute::silu(), {other}, second.outputs[0], kCostlyGrain}};
  }
  return std::nullopt;
}

// Replaces the instruction for an operator that only `op` reads by one for both.
bool join_with_earlier(const ir::Op& op, std::span<const ir::Op> ops, std::span<const ir::Tensor* const> kept,
                       std::vector<Instruction>& instructions) {
  for (const ir::Op& earlier : ops) {
    const ir::Tensor* between = earlier.outputs[0];
    const auto reads = [&](const ir::Op& reader) { return std::ranges::count(reader.inputs, between) != 0; };
    if (std::ranges::count(op.inputs, between) != 1 || std::ranges::count(kept, between) != 0 ||
        std::ranges::count_if(ops, reads) != 1) {
      continue;
    }
    const auto own = std::ranges::find(instructions, between, &Instruction::output);
    if (own->inputs != earlier.inputs) continue;  // it is already joined with another
    if (std::optional<Instruction> both = joined(earlier, op)) {
      instructions.erase(own);
      instructions.push_back(std::move(*both));
      return true;
    }
  }
  return false;
}

std::vector<Instruction> translate(std::span<const ir::Op> ops, std::span<const ir::Tensor* const> outputs) {
  std::vector<Instruction> instructions;
  for (const ir::Op& op : ops) {
    if (join_with_earlier(op, ops, outputs, instructions)) continue;
    Elementwise elementwise = elementwise_of(op);
    const auto first = op.inputs.begin() + static_cast<ptrdiff_t>(elementwise.first_input);
    instructions.push_back({std::move(elementwise.map),
                            Tensors(first, first + static_cast<ptrdiff_t>(elementwise.input_count)), op.outputs[0],
                            elementwise.grain});
  }
  return instructions;
}

Tensors tensors_of(std::span<const ProgramInput> inputs) {
  Tensors tensors(inputs.size());
  std::ranges::transform(inputs, tensors.begin(), &ProgramInput::tensor);
  return tensors;
}

Broadcast make_broadcast(std::span<const ir::Op> ops, std::span<const ProgramInput> inputs) {
  std::vector<Broadcast::Operand> operands;
  for (const auto& [tensor, argument, first_channel] : inputs) {
    operands.push_back(
        {tensor->shape, element_size(tensor->type), argument != tensor ? argument->shape.from_end(0) : 0});
  }
  const bool whole_rows = std::ranges::any_of(ops, [](const ir::Op& op) { return op.as<ir::Softmax>() != nullptr; });
  return {ops.back().output().shape, operands, kBlock, whole_rows};
}

// Its slots hold the addresses of one block's values: the inputs, the outputs, then the temporaries.
class Program final : public RowWiseStep {
 public:
  Program(std::span<const ir::Op> ops, std::span<const ProgramInput> inputs, std::span<const ir::Tensor* const> outputs,
          const Setup& setup)
      : RowWiseStep(tensors_of(inputs), *outputs[0]),
        broadcast_(make_broadcast(ops, inputs)),
        inputs_(inputs.size()),
        temporary_bytes_(round_up<size_t>(std::min(kBlock, outputs[0]->elements()) * sizeof(float), kAlignment)),
        threads_(setup.threads) {
    for (const ir::Tensor* output : outputs) output_sizes_.push_back(element_size(output->type));
    for (const ProgramInput& input : inputs)
      input_offsets_.push_back(input.first_channel * element_size(input.tensor->type));
    Tensors slots = tensors_of(inputs);
    slots.insert(slots.end(), outputs.begin(), outputs.end());
    const std::vector<Instruction> instructions = translate(ops, outputs);
    int64_t cost = 0;
    for (size_t i = 0; i < instructions.size(); ++i) {
      add_call(instructions[i], std::span(instructions).subspan(i), slots);
      cost += kCheapGrain / instructions[i].grain;
    }
    temporaries_ = slots.size() - inputs_ - outputs.size();
    grain_ = divide_up(std::max(kCheapGrain / cost, 4 * kBlock), broadcast_.unit());
  }

  size_t scratch_bytes() const override { return threads_ * row_scratch_bytes(0); }
  size_t row_scratch_bytes(int /*rows*/) const override {
    return broadcast_.buffer_bytes() + temporaries_ * temporary_bytes_ + kReadSlack;
  }
  bool splits_by_rows() const override { return output_sizes_.size() == 1 && RowWiseStep::splits_by_rows(); }

  void run(const ir::Arguments& arguments) override {
    broadcast_.share(arguments.pool, grain_, [&](int64_t first, int64_t end, int thread) {
      run_units(arguments, first, end, arguments.scratch + thread * row_scratch_bytes(0));
    });
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    const int64_t units = row_elements() / broadcast_.unit();
    run_units(arguments, rows.begin * units, rows.end * units, arguments.scratch);
  }

 private:
  struct Call {
    compute::Map map;
    std::array<uint8_t, 3> inputs{};
    uint8_t output = 0;
  };

  // `rest` starts with the instruction itself. A temporary that none of those reads is used again.
  void add_call(const Instruction& instruction, std::span<const Instruction> rest, Tensors& slots) {
    const auto slot_of = [&](const ir::Tensor* tensor) { return std::ranges::find(slots, tensor) - slots.begin(); };
    Call& call = calls_.emplace_back(Call{instruction.map});
    for (size_t i = 0; i < instruction.inputs.size(); ++i) call.inputs[i] = slot_of(instruction.inputs[i]);
    if (slot_of(instruction.output) == std::ssize(slots)) {
      const auto is_free = [&](const ir::Tensor* held) {
        const bool in_place = element_size(held->type) == element_size(instruction.output->type);
        return std::ranges::none_of(rest.subspan(in_place ? 1 : 0), [&](const Instruction& later) {
          return std::ranges::count(later.inputs, held) != 0;
        });
      };
      const auto temporaries = std::span(slots).subspan(inputs_ + output_sizes_.size());
      const auto free = std::ranges::find_if(temporaries, is_free);
      (free != temporaries.end() ? *free : slots.emplace_back()) = instruction.output;
    }
    call.output = slot_of(instruction.output);
  }

  void run_units(const ir::Arguments& arguments, int64_t first_unit, int64_t end_unit, std::byte* scratch) const {
    std::array<void*, kMostProgramInputs + kMostProgramOps> slots;
    void** outputs = slots.data() + inputs_;
    std::byte* temporary = scratch + broadcast_.buffer_bytes();
    for (size_t i = 0; i < temporaries_; ++i) outputs[output_sizes_.size() + i] = temporary + i * temporary_bytes_;
    const auto run_block = [&](const void* const* operands, int64_t first, size_t count) {
      for (size_t i = 0; i < inputs_; ++i) slots[i] = const_cast<void*>(operands[i]);
      for (size_t i = 0; i < output_sizes_.size(); ++i) {
        outputs[i] = arguments.output<std::byte>(i) + first * output_sizes_[i];
      }
      for (const Call& call : calls_) {
        const void* const inputs[] = {slots[call.inputs[0]], slots[call.inputs[1]], slots[call.inputs[2]]};
        call.map(inputs, slots[call.output], count);
      }
    };
    std::array<const void*, kMostProgramInputs> origins;
    for (size_t i = 0; i < inputs_; ++i) origins[i] = arguments.input<std::byte>(i) + input_offsets_[i];
    broadcast_.walk(origins.data(), first_unit, end_unit, scratch, run_block);
  }

  Broadcast broadcast_;
  std::vector<Call> calls_;
  std::vector<size_t> input_offsets_, output_sizes_;
  size_t inputs_;
  size_t temporaries_ = 0;
  size_t temporary_bytes_;
  int64_t grain_ = 0;
  int threads_;
};

}  // namespace

bool can_join_program(const ir::Op& op) {
  const auto is_plain = [](const ir::Tensor* tensor) {
    return !tensor->quantized() && is_one_of(tensor->type, DType::kFloat32, DType::kInt32, DType::kBool);
  };
  const bool softmax = op.as<ir::Softmax>() != nullptr && op.input().shape.from_end(0) <= kBlock;
  if (!softmax && op.as<ir::Unary>() == nullptr && op.as<ir::Binary>() == nullptr && op.as<ir::Select>() == nullptr) {
    return false;
  }
  if (!std::ranges::all_of(op.inputs, is_plain) || !is_plain(op.outputs[0]) || op.output().elements() == 0)
    return false;
  const Elementwise elementwise = elementwise_of(op);
  return elementwise.map && !elementwise.check;
}

std::unique_ptr<Step> compile_program(std::span<const ir::Op> ops, std::span<const ProgramInput> inputs,
                                      std::span<const ir::Tensor* const> outputs, const Setup& setup) {
  return std::make_unique<Program>(ops, inputs, outputs, setup);
}

}  // namespace fastlite::steps
