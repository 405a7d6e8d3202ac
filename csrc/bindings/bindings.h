#pragma once

#include <pybind11/pybind11.h>

// The parts of the module `fastlite._core`, one for each file. python/fastlite/_core.pyi declares what they add.
namespace fastlite::bindings {

namespace py = pybind11;

void bind_buffers(py::module_& module);
void bind_calls(py::module_& module);
void bind_delegates(py::module_& module);
void bind_details(py::module_& module);
void bind_errors(py::module_& module);
void bind_graph(py::module_& module);
void bind_lifetime(py::module_& module);
void bind_profile(py::module_& module);
void bind_schema(py::module_& module);
void bind_state(py::module_& module);
void bind_tables(py::module_& module);

}  // namespace fastlite::bindings
