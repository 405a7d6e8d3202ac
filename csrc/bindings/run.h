#pragma once

#include "bindings/arguments.h"
#include "bindings/engine.h"

// The calls that set, invoke and get in one step.
namespace fastlite::bindings {

// `Interpreter.run`: the list of the main subgraph's outputs.
py::object run(Holder& holder, const Call& call);

// A signature runner's call: a dictionary with the keys in `output_names`, a tuple in the signature's order.
py::object run_signature(Holder& holder, int64_t signature_index, py::handle output_names, const Call& call);

}  // namespace fastlite::bindings
