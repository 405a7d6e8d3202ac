#pragma once

#include <cstddef>
#include <cstdint>

#include "base/thread_pool.h"
#include "compute/conversion/dynamic_quantization.h"

namespace fastlite::steps {

// The input of a hybrid convolution, which is quantized as a whole. Threads take the pixels that they wrote.
struct FloatImage {
  const float* values;
  int64_t count;

  compute::DynamicQuantization measure(compute::DynamicRule rule, ThreadPool& pool) const;
  // Writes DotBytes.
  void quantize(const compute::DynamicQuantization& quantization, std::byte* bytes, ThreadPool& pool) const;
};

}  // namespace fastlite::steps
