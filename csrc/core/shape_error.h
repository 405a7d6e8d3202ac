#pragma once

#include "base/error.h"

namespace fastlite {

// A kernel refused its operands while inferring shapes, which loops and dynamic tensors put off until invoke.
class ShapeError : public Error {
 public:
  using Error::Error;
};

}  // namespace fastlite
