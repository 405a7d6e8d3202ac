#pragma once

#include "base/function_ref.h"
#include "bindings/bindings.h"

namespace fastlite::bindings {

// Runs `body` while other Python threads run.
void without_gil(FunctionRef<void()> body);

// Runs `body` with the GIL, inside `without_gil` or not, on a thread that came from Python.
void with_gil(FunctionRef<void()> body);

// Calls code that may let other threads run, as a user's does.
py::object call_python(py::handle function, const py::tuple& arguments);

// Inside `without_gil`: a few times a second runs Python's signal handlers, and throws what they raise.
void poll_signals();

}  // namespace fastlite::bindings
