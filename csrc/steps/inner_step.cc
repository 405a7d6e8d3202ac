#include "steps/inner_step.h"

#include <array>

#include "base/error.h"

namespace fastlite::steps {

InnerStep::InnerStep(const ir::Attributes& attributes, const std::vector<const ir::Tensor*>& inputs,
                     const ir::Tensor& output, int threads)
    : step_(compile({attributes, inputs, {&output}}, {.threads = threads})) {
  FL_CHECK(inputs.size() <= kMostInputs, "an inner step has ", inputs.size(), " inputs");
  for (const ir::Tensor* input : inputs) {
    const bool needed = input != nullptr && input->constant && step_->reads(constants_.size());
    constants_.push_back(needed ? input->constant->bytes() : nullptr);
  }
}

void InnerStep::run(std::initializer_list<const void*> inputs, void* output, std::byte* scratch,
                    ThreadPool& pool) const {
  std::array<const void*, kMostInputs> data{};
  for (size_t i = 0; i < constants_.size(); ++i) {
    data[i] = constants_[i] || i >= inputs.size() ? constants_[i].get() : inputs.begin()[i];
  }
  step_->run({{data.data(), constants_.size()}, {&output, 1}, scratch, pool});
}

}  // namespace fastlite::steps
