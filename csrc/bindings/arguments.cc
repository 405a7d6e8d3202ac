#include "bindings/arguments.h"

#include <algorithm>

#include "runtime/engine.h"

namespace fastlite::bindings {
namespace {

std::span<PyObject*> items_of(py::handle list_or_tuple) {
  PyObject* sequence = list_or_tuple.ptr();
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

bool is_integers(py::handle value) {
  return (PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr())) &&
         std::ranges::all_of(items_of(value), [](PyObject* item) {
           return PyLong_CheckExact(item) || (PyIndex_Check(item) != 0 && PySequence_Check(item) == 0);
         });
}

}  // namespace

void Call::match_names(const char* function, std::span<const char* const> parameters, size_t required,
                       std::span<PyObject*> matched) const {
  const auto refuse = [&](const auto&... pieces) { throw py::type_error(text(function, "() ", pieces...)); };
  if (static_cast<size_t>(positional) > parameters.size()) {
    refuse("takes at most ", parameters.size(), " arguments, but ", positional, " were given");
  }
  std::copy_n(values, positional, matched.begin());
  for (Py_ssize_t i = 0; i < named(); ++i) {
    const std::string_view name = to_utf8(PyTuple_GET_ITEM(names, i));
    const auto position = static_cast<size_t>(std::ranges::find(parameters, name) - parameters.begin());
    if (position == parameters.size()) refuse("got an unexpected keyword argument '", name, "'");
    if (matched[position] != nullptr) refuse("got multiple values for argument '", name, "'");
    matched[position] = values[positional + i];
  }
  for (size_t i = 0; i < required; ++i) {
    if (matched[i] == nullptr) refuse("is missing the argument '", parameters[i], "'");
  }
}

Shape to_shape(py::handle value) {
  auto sizes = py::reinterpret_borrow<py::object>(value);
  // Lists, tuples and arrays of integers need no help from NumPy, which would take longer than the resize.
  if (!is_integers(sizes) && py::hasattr(sizes, "tolist")) sizes = sizes.attr("tolist")();
  if (!is_integers(sizes)) {
    const py::object array = py::module_::import("numpy").attr("asarray")(value, "int64");
    const int rank = array.attr("ndim").cast<int>();
    if (rank != 1) reject("Shape should be 1D instead of ", rank, "D");
    sizes = array.attr("tolist")();
  }
  const py::tuple fixed(sizes);  // an item's __index__ could change a list
  const std::span items = items_of(fixed);
  try {
    FL_CHECK(items.size() <= kMaxRank, "its rank of ", items.size(), " is past the limit of ", kMaxRank);
    std::array<int64_t, kMaxRank> dims{};
    std::ranges::transform(items, dims.begin(), to_index);
    return Shape(std::span<const int64_t>(dims.data(), items.size()));
  } catch (const Error& error) {
    throw runtime::ResizeError(text("Invalid shape ", std::string(py::repr(sizes)), ": ", error.what()));
  }
}

std::string_view to_utf8(py::handle string) {
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (characters == nullptr) throw py::error_already_set();
  return {characters, static_cast<size_t>(size)};
}

}  // namespace fastlite::bindings
