#pragma once

#include <span>
#include <vector>

namespace fastlite::steps::gemm {

// The matrices that get some outputs of a one-dimensional convolution from one product at each of some points, and at
// infinity: outputs = gathering * ((filtering * taps) . (spreading * inputs)). Points + 2 = outputs + taps.
struct ToomCook {
  using Matrix = std::vector<std::vector<double>>;

  ToomCook(std::span<const double> points, int taps);

  Matrix spreading;
  Matrix filtering;
  Matrix gathering;
};

}  // namespace fastlite::steps::gemm
