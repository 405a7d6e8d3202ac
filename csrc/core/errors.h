#pragma once

#include "base/error.h"
#include "core/plan.h"

namespace fastlite {

// The model cannot run at any shapes.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

// A kernel refused its operands while inferring shapes, which loops and dynamic tensors put off until invoke.
class ShapeError : public Error {
 public:
  using Error::Error;
};

// Call in a handler for Error: throws it again, of the same class, naming the node, which may be a DELEGATE one.
[[noreturn]] void rethrow_at(const Plan& plan, int node);

}  // namespace fastlite
