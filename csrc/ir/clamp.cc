#include "ir/clamp.h"

#include <algorithm>
#include <cmath>

namespace fastlite::ir {

IntegerRange stored_range(FloatRange clamp, const Tensor& tensor) {
  const double levels = std::ldexp(1.0, element_bits(tensor.type));
  const double lowest = tensor.type == DType::kUInt8 ? 0 : -levels / 2;
  const auto stored = [&](float real) {
    const double value = std::isinf(real) ? real : tensor.zero_point() + double{std::round(real / tensor.scale())};
    return static_cast<int32_t>(std::clamp(value, lowest, lowest + levels - 1));
  };
  return {stored(clamp.min), stored(clamp.max)};
}

FloatRange compose(FloatRange first, FloatRange second) {
  return {std::clamp(first.min, second.min, second.max), std::clamp(first.max, second.min, second.max)};
}

FloatRange* own_clamp(Op& op) {
  const auto find = [](auto& kind) -> FloatRange* {
    if constexpr (requires { kind.clamp; }) return &kind.clamp;
    return nullptr;
  };
  return std::visit(find, op.attributes);
}

FloatRange clamp_of(Op op) {
  const FloatRange* clamp = own_clamp(op);
  return clamp != nullptr ? *clamp : FloatRange{};
}

}  // namespace fastlite::ir
