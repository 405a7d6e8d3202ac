#pragma once

#include "bindings/arguments.h"
#include "bindings/engine.h"

// The calls that set, invoke and get in one step.
namespace fastlite::bindings {

// `Interpreter.run`: the list of the main subgraph's outputs.
py::object run(Holder& holder, const Call& call);

// A signature runner's call: the values of `outputs`, a dictionary of tensor indices, under the same keys.
py::object run_signature(Holder& holder, int64_t signature_index, py::handle outputs, const Call& call);

}  // namespace fastlite::bindings
