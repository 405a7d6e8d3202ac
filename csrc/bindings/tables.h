#pragma once

#include "bindings/bindings.h"
#include "model/options.h"

namespace fastlite::bindings {

// Every option by the schema's name, defaults included. Enums are given by name.
py::dict options_dict(const model::Options& options);

}  // namespace fastlite::bindings
