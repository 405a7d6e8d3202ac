#pragma once

#include "base/ranges.h"
#include "ir/op.h"

namespace fastlite::ir {

// The stored values of a quantized tensor that a clamp allows.
IntegerRange stored_range(FloatRange clamp, const Tensor& tensor);

// The clamp that does one and then the other.
FloatRange compose(FloatRange first, FloatRange second);

// The fused activation of an operator. Null, or no limits, for a kind that has none.
FloatRange* own_clamp(Op& op);
FloatRange clamp_of(Op op);

}  // namespace fastlite::ir
