#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "ir/op.h"
#include "steps/step.h"

// For kernels that do part of their work as lowered operators on tensors of their own making.
namespace fastlite::steps {

inline ir::Tensor made_up(DType type, const Shape& shape, const Quantization& quantization = kNoQuantization) {
  return {-1, type, shape, &quantization, nullptr};
}

// A lowered operator with one output.
class InnerStep {
 public:
  InnerStep() = default;
  InnerStep(const ir::Attributes& attributes, const std::vector<const ir::Tensor*>& inputs, const ir::Tensor& output,
            int threads);

  explicit operator bool() const { return step_ != nullptr; }
  size_t scratch_bytes() const { return step_ ? step_->scratch_bytes() : 0; }
  // `inputs` are the first ones. The step supplies its own constants, so any pointer will do for those.
  void run(std::initializer_list<const void*> inputs, void* output, std::byte* scratch, ThreadPool& pool) const;

 private:
  static constexpr size_t kMostInputs = 3;

  std::unique_ptr<Step> step_;
  std::vector<Constant::Bytes> constants_;  // by input; null where it is computed, or packed by the step
};

// Divides a kernel's scratch memory into aligned areas.
class ScratchLayout {
 public:
  // Returns the area's offset.
  size_t add(size_t bytes) {
    const size_t offset = bytes_;
    bytes_ += round_up(bytes, kAlignment);
    return offset;
  }
  size_t add(const ir::Tensor& tensor) { return add(byte_size(tensor.type, tensor.shape)); }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

template <typename T>
T* area(std::byte* scratch, size_t offset) {
  return reinterpret_cast<T*>(scratch + offset);
}

}  // namespace fastlite::steps
