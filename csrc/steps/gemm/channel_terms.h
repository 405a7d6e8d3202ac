#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "compute/epilogue/epilogue.h"

namespace fastlite::steps::gemm {

// What a product's sums start from: the part of each channel's result that no input changes.
struct ChannelTerms {
  int channels = 0;
  const std::byte* bias = nullptr;  // may be null
  DType bias_type = DType::kInt32;
  const int32_t* weight_sums = nullptr;  // the rest is only for products of bytes
  int32_t input_zero_point = 0;
  int32_t weight_zero_point = 0;
  int64_t depth = 0;

  static size_t bytes(int channels, const compute::Epilogue& epilogue);
  // Also tells the epilogue what it needs of them.
  void write(compute::Epilogue& epilogue, std::byte* terms) const;
  // For integer results. The sums are unsigned, so that they may wrap as the kernels' do.
  void add_to(uint32_t* sums) const;
};

}  // namespace fastlite::steps::gemm
