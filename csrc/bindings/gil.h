#pragma once

#include "base/function_ref.h"

namespace fastlite::bindings {

// Runs `body` while other Python threads run.
void without_gil(FunctionRef<void()> body);

// Inside `without_gil`: a few times a second runs Python's signal handlers, and throws what they raise.
void poll_signals();

}  // namespace fastlite::bindings
