#include "steps/gemm/centered_filter.h"

#include <algorithm>

#include "base/error.h"
#include "compute/gemm/gemm_operands.h"

namespace fastlite::steps::gemm {
namespace {

// What summing a pixel's inputs costs beyond one addition for each vector of channels, in multiplications of vectors.
constexpr int kSumCost = 4;
constexpr int kSlicesPerSumCost = 8;

// The last slice of a run may read past it, and must meet zeros there.
void clear_padding(const Packing& packing, int slice, int8_t* weights, size_t bytes) {
  const int length = packing.slice_length();
  const int used = packing.slice_weights(slice);
  if (used == length) return;
  std::vector<std::byte> kept(bytes);
  for (size_t channel = 0; channel < bytes; channel += length) std::fill_n(&kept[channel], used, std::byte{1});
  if (const auto reorder = packing.kernel().reorder_weights) reorder(kept.data(), bytes);
  for (size_t i = 0; i < bytes; ++i) weights[i] = kept[i] != std::byte{0} ? weights[i] : int8_t{0};
}

CenteredFilter::LongPanel center_panel(const Packing& packing, const Panel& panel, int8_t zero_point,
                                       std::byte* packed) {
  const size_t slice_bytes = size_t{4} * packing.lanes() * panel.vectors;
  auto* weights = reinterpret_cast<int8_t*>(packed + panel.offset);
  CenteredFilter::LongPanel result;
  std::vector<int8_t> remainders(slice_bytes);
  for (int slice = 0; slice < packing.kc(); ++slice) {
    int8_t* own = weights + slice * slice_bytes;
    if (compute::center_weights(own, slice_bytes, zero_point, &remainders[remainders.size() - slice_bytes])) {
      result.repeated.push_back(slice);
      remainders.resize(remainders.size() + slice_bytes);
    }
    clear_padding(packing, slice, own, slice_bytes);
  }
  if (result.repeated.empty()) return result;
  result.weights = Buffer((packing.kc() + result.repeated.size()) * slice_bytes);
  int8_t* end = std::copy_n(weights, packing.kc() * slice_bytes, result.weights.as<int8_t>());
  std::copy_n(remainders.data(), result.repeated.size() * slice_bytes, end);
  return result;
}

}  // namespace

std::shared_ptr<const CenteredFilter> CenteredFilter::make(const Packing& packing, const Constant& weights,
                                                           int zero_point) {
  return weights.derived<CenteredFilter>(text("centered ", zero_point, packing.key()), [&] {
    if (zero_point <= INT8_MIN || zero_point >= INT8_MAX) {
      return std::make_shared<CenteredFilter>();
    }
    auto filter = std::make_shared<CenteredFilter>();
    filter->packed = Buffer(packing.bytes());
    packing.pack(weights.bytes().get(), filter->packed.data(), Buffer(packing.scratch_bytes()).data());
    int64_t budget = kSumCost + packing.kc() / kSlicesPerSumCost;
    for (const Panel& panel : packing.panels()) {
      filter->panels.push_back(center_panel(packing, panel, static_cast<int8_t>(zero_point), filter->packed.data()));
      budget -= panel.vectors * (std::ssize(filter->panels.back().repeated) - 1);
      if (budget < -packing.channels()) break;
    }
    return budget >= 0 ? filter : std::make_shared<CenteredFilter>();
  });
}

}  // namespace fastlite::steps::gemm
