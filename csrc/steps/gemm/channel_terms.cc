#include "steps/gemm/channel_terms.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {

using Rule = compute::Epilogue::Rule;

// A hybrid product's sums start without its bias, which follows their terms.
size_t ChannelTerms::bytes(int channels, const compute::Epilogue& epilogue) {
  const size_t arrays = epilogue.rule == Rule::kHybrid ? 2 : 1;
  return round_up(sizeof(float) * (arrays * channels + compute::kEpilogueSlack), kAlignment);
}

void ChannelTerms::write(compute::Epilogue& epilogue, std::byte* terms) const {
  std::memset(terms, 0, bytes(channels, epilogue));
  const bool hybrid = epilogue.rule == Rule::kHybrid;
  ChannelTerms integers = *this;
  if (hybrid || epilogue.rule == Rule::kFloat) {
    float* values = reinterpret_cast<float*>(terms) + (hybrid ? channels : 0);
    if (bias != nullptr) read_weights(bias_type, bias, {0, channels}, values);
    epilogue.bias = values;
    if (!hybrid) return;
    epilogue.weight_sums = weight_sums;
    integers.bias = nullptr;
  }
  auto* sums = reinterpret_cast<uint32_t*>(terms);
  std::fill_n(sums, channels, epilogue.offset_sums(depth));
  integers.add_to(sums);
}

// The sum of (x - zx) * (w - zw), less the terms in x.
void ChannelTerms::add_to(uint32_t* sums) const {
  const auto offset = static_cast<uint32_t>(depth * weight_zero_point);
  for (int c = 0; c < channels; ++c) sums[c] += (offset - weight_sums[c]) * input_zero_point;
  if (bias == nullptr) return;
  for (int c = 0; c < channels; ++c) {
    sums[c] += bias_type == DType::kInt64 ? reinterpret_cast<const int64_t*>(bias)[c]
                                          : reinterpret_cast<const int32_t*>(bias)[c];
  }
}

}  // namespace fastlite::steps::gemm
