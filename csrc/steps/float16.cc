#include "steps/float16.h"

#include <array>

#include "compute/conversion/convert.h"

namespace fastlite::steps {
namespace {

class WidenedStep final : public Step {
 public:
  WidenedStep(const ir::Op& op, const Setup& setup) : input_count_(op.inputs.size()) {
    std::array<ir::Tensor, kMostInputs> inputs;
    const ir::Tensor output{.shape = op.output().shape, .constant = nullptr};
    ir::Op widened{op.attributes, op.inputs, {&output}};
    for (size_t i = 0; i < input_count_; ++i) {
      if (op.inputs[i] == nullptr || op.input(i).type != DType::kFloat16) continue;
      inputs[i].shape = op.input(i).shape;
      inputs[i].constant = op.input(i).constant ? widen_constant(op.input(i)) : nullptr;
      if (!inputs[i].constant) copies_[i] = reserve(inputs[i]);
      widened.inputs[i] = &inputs[i];
    }
    result_ = reserve(output);
    step_ = compile(widened, setup);
    for (size_t i = 0; i < input_count_; ++i) {
      reads_[i] = !inputs[i].constant && step_->reads(i);
      if (inputs[i].constant && step_->reads(i)) constants_[i] = inputs[i].constant->bytes();
    }
  }

  size_t scratch_bytes() const override { return reserved_ + step_->scratch_bytes(); }
  bool reads(size_t input) const override { return reads_[input]; }

  void run(const ir::Arguments& arguments) override {
    std::array<const void*, kMostInputs> inputs{};
    for (size_t i = 0; i < input_count_; ++i) {
      inputs[i] = reads_[i] ? arguments.inputs[i] : constants_[i].get();
      if (!reads_[i] || copies_[i].count == 0) continue;
      widen_.apply(inputs[i], arguments.scratch + copies_[i].offset, copies_[i].count);
      inputs[i] = arguments.scratch + copies_[i].offset;
    }
    void* const output = arguments.scratch + result_.offset;
    step_->run({{inputs.data(), input_count_}, {&output, 1}, arguments.scratch + reserved_, arguments.pool});
    narrow_.apply(output, arguments.outputs[0], result_.count);
  }

 private:
  static constexpr size_t kMostInputs = 3;

  // Floats in the scratch memory.
  struct Copy {
    size_t offset = 0;
    size_t count = 0;
  };

  Copy reserve(const ir::Tensor& tensor) {
    const Copy copy{reserved_, static_cast<size_t>(tensor.elements())};
    reserved_ += round_up(byte_size(tensor.type, tensor.shape), kAlignment);
    return copy;
  }

  std::shared_ptr<const Constant> widen_constant(const ir::Tensor& tensor) const {
    Buffer floats(byte_size(DType::kFloat32, tensor.shape));
    widen_.apply(tensor.constant->bytes().get(), floats.data(), tensor.elements());
    return std::make_shared<Constant>(std::move(floats));
  }

  compute::Map widen_ = compute::cast(DType::kFloat16, DType::kFloat32);
  compute::Map narrow_ = compute::cast(DType::kFloat32, DType::kFloat16);
  size_t input_count_;
  size_t reserved_ = 0;
  std::array<Copy, kMostInputs> copies_;
  std::array<Constant::Bytes, kMostInputs> constants_;
  std::array<bool, kMostInputs> reads_{};
  Copy result_;
  std::unique_ptr<Step> step_;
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
