#pragma once

#include <memory>
#include <string>

#include "bindings/bindings.h"
#include "ir/delegate.h"

namespace fastlite::bindings {

// A `fastlite.PythonDelegate`, for the one interpreter that owns `keeper` (see kept.h). `refusal` gives why a node is
// declined, or an empty string.
std::shared_ptr<ir::Delegate> make_python_delegate(py::handle keeper, std::string name, py::handle refusal,
                                                   py::handle compile, py::handle shapes);

}  // namespace fastlite::bindings
