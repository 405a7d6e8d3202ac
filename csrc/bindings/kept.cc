#include <cstdint>

#include "bindings/gil.h"
#include "bindings/plugins.h"

namespace fastlite::bindings {

Kept::Kept(py::handle keeper, py::handle object)
    : weak_keeper_(py::weakref(keeper)), key_(py::int_(reinterpret_cast<uintptr_t>(this))) {
  keeper[key_] = object;
}

Kept::~Kept() {
  with_gil([&] {
    const py::error_scope pending;
    PyObject* keeper = PyObject_CallNoArgs(weak_keeper_.ptr());
    if (keeper == nullptr || (keeper != Py_None && PyDict_DelItem(keeper, key_.ptr()) != 0)) PyErr_Clear();
    Py_XDECREF(keeper);
    weak_keeper_ = {};
    key_ = {};
  });
}

py::object Kept::keeper() const {
  py::object keeper = weak_keeper_();
  if (keeper.is_none()) throw py::value_error("The interpreter's Python plug-ins have been garbage collected");
  return keeper;
}

}  // namespace fastlite::bindings
