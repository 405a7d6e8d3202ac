#include "steps/float16.h"

#include <array>

#include "compute/conversion/convert.h"
#include "ir/rearranged.h"
#include "steps/inner_step.h"

namespace fastlite::steps {
namespace {

// The same values in float32, shared between plans where they are constant.
ir::Tensor widened(const ir::Tensor& tensor) {
  ir::Tensor result = made_up(DType::kFloat32, tensor.shape);
  if (!tensor.constant) return result;
  const ir::Tensor* const source = &tensor;
  result.constant =
      ir::rearranged({&source, 1}, {}, bytes_of(result), [count = tensor.elements()](auto sources, std::byte* to) {
        compute::cast(DType::kFloat16, DType::kFloat32).apply(sources[0], to, count);
      });
  return result;
}

class WidenedStep final : public Step {
 public:
  WidenedStep(ir::Op op, const Setup& setup) {
    std::array<ir::Tensor, InnerStep::kMostInputs> inputs;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (op.inputs[i] == nullptr || op.input(i).type != DType::kFloat16) continue;
      op.inputs[i] = &(inputs[i] = widened(op.input(i)));
      if (!inputs[i].constant) copies_[i] = reserve(inputs[i]);
    }
    const ir::Tensor output = made_up(DType::kFloat32, op.output().shape);
    result_ = reserve(output);
    step_ = {{op.attributes, op.inputs, {&output}}, setup};
  }

  size_t scratch_bytes() const override { return layout_.bytes() + step_.scratch_bytes(); }
  bool reads(size_t /*input*/) const override { return false; }

  void run(const ir::Arguments& arguments) override {
    std::array<const void*, InnerStep::kMostInputs> inputs{};
    for (size_t i = 0; i < arguments.inputs.size(); ++i) {
      std::byte* const copy = arguments.scratch + copies_[i].offset;
      if (copies_[i].count > 0) widen_.apply(arguments.inputs[i], copy, copies_[i].count);
      inputs[i] = copies_[i].count > 0 ? copy : arguments.inputs[i];
    }
    step_.run(inputs, arguments.scratch + result_.offset, arguments.scratch + layout_.bytes(), arguments.pool);
    narrow_.apply(arguments.scratch + result_.offset, arguments.outputs[0], result_.count);
  }

 private:
  // Floats in the scratch memory.
  struct Copy {
    size_t offset = 0;
    int64_t count = 0;
  };

  Copy reserve(const ir::Tensor& tensor) { return {layout_.add(tensor), tensor.elements()}; }

  compute::Map widen_ = compute::cast(DType::kFloat16, DType::kFloat32);
  compute::Map narrow_ = compute::cast(DType::kFloat32, DType::kFloat16);
  ScratchLayout layout_;
  std::array<Copy, InnerStep::kMostInputs> copies_;
  Copy result_;
  InnerStep step_;
};

template <typename... Kinds>
bool is_any_of(const ir::Op& op) {
  return ((op.as<Kinds>() != nullptr) || ...);
}

}  // namespace

bool runs_widened(const ir::Op& op) {
  return is_any_of<ir::Conv, ir::DepthwiseConv, ir::FullyConnected, ir::BatchMatMul, ir::Pool, ir::Reduce>(op) &&
         op.output().type == DType::kFloat16;
}

std::unique_ptr<Step> compile_widened(const ir::Op& op, const Setup& setup) {
  return std::make_unique<WidenedStep>(op, setup);
}

}  // namespace fastlite::steps
