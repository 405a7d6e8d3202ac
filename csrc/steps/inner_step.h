#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "ir/op.h"
#include "steps/step.h"

// For kernels and steps that do part of their work as lowered operators on tensors of their own making.
namespace fastlite::steps {

inline ir::Tensor made_up(DType type, const Shape& shape, const Quantization& quantization = kNoQuantization) {
  return {-1, type, shape, &quantization, nullptr};
}

// A constant with its axes permuted, shared between plans. One of lower rank first gets leading axes of size 1.
ir::Tensor transposed_constant(const ir::Tensor& constant, const ir::PerAxis& permutation, int rank);

// A lowered operator with one output. It holds its constants, so that other plans find what was packed from them.
class InnerStep {
 public:
  static constexpr size_t kMostInputs = 3;

  InnerStep() = default;
  InnerStep(const ir::Op& op, const Setup& setup);

  explicit operator bool() const { return step_ != nullptr; }
  size_t scratch_bytes() const { return step_ ? step_->scratch_bytes() : 0; }
  // The step supplies its own constants, so any pointer will do for those.
  void run(std::array<const void*, kMostInputs> inputs, void* output, std::byte* scratch, ThreadPool& pool) const;

 private:
  std::unique_ptr<Step> step_;
  std::array<std::shared_ptr<const Constant>, kMostInputs> constants_;
  std::array<Constant::Bytes, kMostInputs> unpacked_;  // the bytes of those that the step reads when it runs
  size_t input_count_ = 0;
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
