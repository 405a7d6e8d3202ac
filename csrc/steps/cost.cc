#include "steps/cost.h"

#include <algorithm>

#include "compute/simd/machine.h"

namespace fastlite::steps {

double product_time(const ir::Op& op) {
  const auto multiply_adds = static_cast<double>(ir::multiply_adds(op));
  if (multiply_adds == 0) return 0;
  const compute::Machine& machine = compute::machine();
  const int weight_bits = element_bits(op.input(1).type);
  // A depthwise convolution loads and stores far more for each product.
  if (op.as<ir::DepthwiseConv>() != nullptr)
    return multiply_adds / machine.floats_per_ns() * (weight_bits <= 8 ? 1 : 2);
  const double weight_bytes = static_cast<double>(op.input(1).elements()) * weight_bits / 8;
  return std::max(multiply_adds / (weight_bits <= 8 ? machine.bytes_per_ns() : machine.floats_per_ns()),
                  weight_bytes / machine.cache_bytes_per_ns);
}

int threads_for(double time, const Setup& setup) {
  // Threads that have gone back to their pool take about three times as long to reach.
  const double hand_off = compute::machine().hand_off_ns * (setup.threads_stand_by ? 1 : 3);
  return time - time / setup.threads > hand_off ? setup.threads : 1;
}

}  // namespace fastlite::steps
