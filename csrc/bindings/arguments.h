#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/shape.h"
#include "bindings/errors.h"

// The arguments of METH_FASTCALL | METH_KEYWORDS functions.
namespace fastlite::bindings {

struct Call {
  PyObject* const* values;  // the positional ones, then the named ones
  Py_ssize_t positional;
  PyObject* names;  // a tuple, or null

  Py_ssize_t named() const { return names == nullptr ? 0 : PyTuple_GET_SIZE(names); }

  // The arguments in the parameters' order, null where an optional one is left out. Throws TypeError.
  template <size_t N>
  std::array<PyObject*, N> match(const char* function, const std::array<const char*, N>& parameters,
                                 size_t required) const {
    std::array<PyObject*, N> matched{};
    const auto count = static_cast<size_t>(positional);
    if (names == nullptr && count >= required && count <= N) [[likely]] {
      for (size_t i = 0; i < N; ++i) matched[i] = i < count ? values[i] : nullptr;
    } else {
      match_names(function, parameters, required, matched);
    }
    return matched;
  }

  void match_names(const char* function, std::span<const char* const> parameters, size_t required,
                   std::span<PyObject*> matched) const;
};

inline int64_t to_index(PyObject* value) {
  const Py_ssize_t index = PyNumber_AsSsize_t(value, nullptr);  // saturates
  if (index == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return index;
}

// From anything that NumPy makes a vector of integers of.
Shape to_shape(py::handle value);

// A str's bytes, valid while it lives.
std::string_view to_utf8(py::handle string);

}  // namespace fastlite::bindings
