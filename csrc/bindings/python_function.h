#pragma once

#include <span>
#include <vector>

#include "bindings/bindings.h"
#include "core/tensor.h"

// What passes between tensors and a user's Python functions. These need the GIL.
namespace fastlite::bindings {

// Calls `function` with an array for each input (None for a null one), and stores what it returns, and any change that
// it made to a variable. `shapes` has one for each output, or is null if they are dynamic and may take any.
void call_on_tensors(py::handle function, std::span<Tensor* const> inputs, std::span<Tensor* const> outputs,
                     const std::vector<Shape>* shapes);

// What a shape rule returned: a shape for each output or, if there is one output, its shape alone.
std::vector<Shape> to_output_shapes(py::handle value, size_t outputs);

}  // namespace fastlite::bindings
