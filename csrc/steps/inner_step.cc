#include "steps/inner_step.h"

#include "base/error.h"
#include "ir/rearranged.h"
#include "steps/movement/movement.h"

namespace fastlite::steps {

ir::Tensor transposed_constant(const ir::Tensor& constant, const ir::PerAxis& permutation, int rank) {
  const Shape from = constant.shape.padded_to(rank);
  ir::Tensor result = made_up(constant.type, {}, *constant.quantization);
  for (int axis = 0; axis < rank; ++axis) result.shape.push_back(from[permutation[axis]]);
  const ir::Tensor* const source = &constant;
  result.constant = ir::rearranged({&source, 1}, {permutation, rank}, bytes_of(result),
                                   [copy = plan_transpose(from, permutation, element_size(constant.type))](
                                       auto sources, std::byte* to) { copy.run(sources[0], to); });
  return result;
}

InnerStep::InnerStep(const ir::Op& op, const Setup& setup) : step_(compile(op, setup)), input_count_(op.inputs.size()) {
  FL_CHECK(input_count_ <= kMostInputs, "an inner step has ", input_count_, " inputs");
  for (size_t i = 0; i < input_count_; ++i) {
    if (op.inputs[i] != nullptr) constants_[i] = op.input(i).constant;
    if (constants_[i] && step_->reads(i)) unpacked_[i] = constants_[i]->bytes();
  }
}

void InnerStep::run(std::array<const void*, kMostInputs> inputs, void* output, std::byte* scratch,
                    ThreadPool& pool) const {
  for (size_t i = 0; i < input_count_; ++i) {
    if (constants_[i]) inputs[i] = unpacked_[i].get();
  }
  step_->run({{inputs.data(), input_count_}, {&output, 1}, scratch, pool});
}

}  // namespace fastlite::steps
