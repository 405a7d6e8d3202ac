#pragma once

#include <optional>
#include <utility>

#include "ir/op.h"

namespace fastlite::ir {

// The y and x windows; null unless the operator is a convolution that slides over its input.
std::pair<Window*, Window*> windows_of(Op& op);

// The convolution that does the work of `padding` too, if that only surrounds the convolution's image with zeros.
std::optional<Op> absorb_padding(const Op& padding, Op convolution);

}  // namespace fastlite::ir
