#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "bindings/bindings.h"

namespace fastlite::bindings {

// Text from a model, which need not be UTF-8.
py::str decode(std::string_view text);

// The body of a function that Python calls without pybind11.
template <typename Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

// Takes over the result of a call to Python's C API, and throws if it failed.
inline py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Logs to the logger "fastlite" at level INFO.
void log_info(const std::string& message);

}  // namespace fastlite::bindings
