#include "steps/gemm/toom_cook.h"

#include <cmath>

namespace fastlite::steps::gemm {

ToomCook::ToomCook(std::span<const double> points, int taps) {
  const int products = static_cast<int>(points.size()) + 1;
  const int outputs = products - taps + 1;
  spreading.assign(products, std::vector<double>(products));
  filtering.assign(products, std::vector<double>(taps));
  gathering.assign(outputs, std::vector<double>(products));
  for (int p = 0; p < products; ++p) {
    const bool infinite = p == products - 1;
    // The polynomial whose roots are the other points, and its value at this one.
    std::vector<double>& polynomial = spreading[p];
    polynomial[0] = 1;
    double value = 1;
    for (int other = 0; other < products - 1; ++other) {
      if (other == p) continue;
      for (int k = products - 1; k >= 0; --k)
        polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - points[other] * polynomial[k];
      if (!infinite) value *= points[p] - points[other];
    }
    const auto power = [&](int k, int count) { return infinite ? (k == count - 1 ? 1 : 0) : std::pow(points[p], k); };
    for (int k = 0; k < taps; ++k) filtering[p][k] = power(k, taps) / value;
    for (int k = 0; k < outputs; ++k) gathering[k][p] = power(k, outputs);
  }
}

}  // namespace fastlite::steps::gemm
