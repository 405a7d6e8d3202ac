#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "base/constant.h"
#include "steps/gemm/packing.h"

namespace fastlite::steps::gemm {

// Packed bytes with the weights' zero point taken out, so that a product needs no sum of each pixel's inputs. Trained
// weights cluster around their zero point, so only a few then overflow a byte; their slices are taken again, with the
// remainders.
struct CenteredFilter {
  struct LongPanel {
    Buffer weights;             // empty where nothing overflows
    std::vector<int> repeated;  // the slices that follow the panel's own
  };

  // `packed` is empty where the repeated slices would cost more than those sums.
  static std::shared_ptr<const CenteredFilter> make(const Packing& packing, const Constant& weights, int zero_point);

  Buffer packed;                  // as the Packing lays it out; the channels' sums are those of the stored weights
  std::vector<LongPanel> panels;  // each to be used in place of the Packing's
};

}  // namespace fastlite::steps::gemm
