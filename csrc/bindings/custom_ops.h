#pragma once

#include "bindings/bindings.h"
#include "core/context.h"

namespace fastlite::bindings {

// Adds a kernel for each `fastlite.CustomOp` in `custom_ops`, for the interpreter that owns `keeper` (see kept.h).
void add_custom_ops(Settings& settings, const model::Model& model, py::handle keeper, const py::dict& custom_ops);

}  // namespace fastlite::bindings
