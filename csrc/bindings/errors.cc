#include "bindings/errors.h"

#include <new>
#include <utility>

#include "runtime/engine.h"

namespace fastlite::bindings {
namespace {

PyObject* resize_error = nullptr;

// Messages quote names from the model and end up on terminals, so control characters are spelled out.
py::str printable(std::string_view message) {
  py::list pieces;
  for (const py::handle character : decode(message)) {
    const Py_UCS4 code = PyUnicode_ReadChar(character.ptr(), 0);
    if (code == '\n' || Py_UNICODE_ISPRINTABLE(code)) {
      pieces.append(character);
    } else {
      pieces.append(character.attr("encode")("unicode_escape").attr("decode")());
    }
  }
  return py::str("").attr("join")(pieces);
}

// Leaves exceptions of other kinds in flight.
void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(std::move(exception));
  } catch (const runtime::ResizeError& error) {
    py::set_error(resize_error, printable(error.what()));
  } catch (const ValueError& error) {
    py::set_error(PyExc_ValueError, printable(error.what()));
  } catch (const Error& error) {
    py::set_error(PyExc_RuntimeError, printable(error.what()));
  } catch (const std::bad_alloc&) {
    py::set_error(PyExc_MemoryError, "There is not enough memory for the model at these shapes");
  } catch (const std::length_error&) {
    py::set_error(PyExc_MemoryError, "The model needs more memory than can be addressed");
  }
}

}  // namespace

py::str decode(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void log_info(const std::string& message) {
  // Nobody listens unless the program has imported logging, and importing it would slow every start.
  PyObject* logging = PyDict_GetItemString(PyImport_GetModuleDict(), "logging");
  if (logging != nullptr) py::handle(logging).attr("getLogger")("fastlite").attr("info")(printable(message));
}

void bind_errors(py::module_& module) {
  // As in LiteRT, it is a RuntimeError too.
  const py::tuple bases = py::make_tuple(py::handle(PyExc_ValueError), py::handle(PyExc_RuntimeError));
  py::object type = checked(PyErr_NewExceptionWithDoc(
      "fastlite.ResizeError", "The model cannot run at the shapes given.", bases.ptr(), nullptr));
  module.attr("ResizeError") = type;
  resize_error = type.release().ptr();
  py::register_local_exception_translator(translate);
}

}  // namespace fastlite::bindings
