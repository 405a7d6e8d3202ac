// The calls that programs make in loops. On a tiny model their overhead is most of the time, so they are plain C
// functions: pybind11's dispatch alone would cost more than all that they do.
#include <new>

#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

PyTypeObject* interpreter_type = nullptr;

py::object set_tensor(PyObject* self, const Call& call) {
  const auto [index, value] = call.match<2>("set_tensor", {"tensor_index", "value"}, 2);
  const int64_t tensor = to_index(index);
  const Array array(value);
  const Access engine(holder_unchecked(self));
  engine->set(engine->subgraph(), tensor, array);
  return py::none();
}

py::object get_tensor(PyObject* self, const Call& call) {
  const auto [index, subgraph] = call.match<2>("get_tensor", {"tensor_index", "subgraph_index"}, 1);
  const int64_t tensor = to_index(index);
  const int64_t graph = subgraph == nullptr ? 0 : to_index(subgraph);
  const Access engine(holder_unchecked(self));
  return tensor_value(engine->get(engine->subgraph(graph), tensor));
}

py::object invoke(PyObject* self) {
  const Access engine(holder_unchecked(self));
  engine->invoke(engine->subgraph());
  return py::none();
}

py::object allocate_tensors(PyObject* self) {
  const Access engine(holder_unchecked(self));
  engine->allocate(engine->subgraph());
  return py::none();
}

py::object resize_tensor_input(PyObject* self, const Call& call) {
  const auto [index, size, strict] = call.match<3>("resize_tensor_input", {"input_index", "tensor_size", "strict"}, 2);
  const int64_t tensor = to_index(index);
  const Shape shape = to_shape(size);
  const bool is_strict = strict != nullptr && py::bool_(py::reinterpret_borrow<py::object>(strict));
  const Access engine(holder_unchecked(self));
  engine->resize(engine->subgraph(), tensor, shape, is_strict);
  return py::none();
}

// `bound` is (interpreter, tensor index).
py::object view(PyObject* bound) {
  const int64_t tensor = to_index(PyTuple_GET_ITEM(bound, 1));
  const Access engine(holder_unchecked(PyTuple_GET_ITEM(bound, 0)));
  const auto [found, view] = engine->view(tensor);
  if (view != nullptr) return view_array(found.type, *view);
  return view_array(found.type, found.shape, found.constant ? found.constant->bytes() : nullptr, !found.constant);
}

template <py::object (*kBody)(PyObject*)>
PyMethodDef method(const char* name, const char* doc) {
  return {name, [](PyObject* self, PyObject*) { return guarded([&] { return kBody(self); }); }, METH_NOARGS, doc};
}

template <py::object (*kBody)(PyObject*, const Call&)>
PyMethodDef method(const char* name, const char* doc) {
  const auto function = +[](PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
    return guarded([&] { return kBody(self, {values, positional, names}); });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), METH_FASTCALL | METH_KEYWORDS,
          doc};
}

py::object tensor(PyObject* self, const Call& call) {
  static PyMethodDef definition = method<view>("view", "view($self, /)\n--\n\nAn array over the tensor's memory.");
  const auto [index] = call.match<1>("tensor", {"tensor_index"}, 1);
  return checked(PyCFunction_New(&definition, checked(PyTuple_Pack(2, self, index)).ptr()));
}

py::object signature_function(py::handle interpreter, int index, const py::dict& outputs) {
  static PyMethodDef definition = method<call_signature>("signature", nullptr);
  holder_of(interpreter);
  return checked(PyCFunction_New(&definition, py::make_tuple(interpreter, index, outputs).ptr()));
}

PyObject* create(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*named*/) {
  return guarded([&] {
    Holder holder;
    py::object self = checked(type->tp_alloc(type, 0));
    new (&holder_unchecked(self.ptr())) Holder(std::move(holder));
    return self;
  });
}

void destroy(PyObject* self) {
  Holder& holder = holder_unchecked(self);
  if (holder.lock->abandoned()) std::ignore = holder.engine.release();  // it may be half changed
  holder.~Holder();
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

py::object make_interpreter_type() {
  static std::array methods{
      method<set_tensor>("set_tensor", R"(set_tensor($self, /, tensor_index, value)
--

Copies `value` into an input tensor, whose dtype and shape it must have.)"),
      method<get_tensor>("get_tensor", R"(get_tensor($self, /, tensor_index, subgraph_index=0)
--

A copy of a tensor's value.

An intermediate tensor is computed again from the last `invoke`'s inputs. If they
or the model's state have changed, this raises ValueError.)"),
      method<tensor>("tensor", R"(tensor($self, /, tensor_index)
--

A function that returns an array over the tensor's own memory, with no copy.

The array is always safe to hold. Once the tensor changes shape, call the
function again: the old array keeps its last values, and turns read-only.)"),
      method<invoke>("invoke", R"(invoke($self, /)
--

Runs the model on the inputs that are set. Other threads run meanwhile.)"),
      method<allocate_tensors>("allocate_tensors", R"(allocate_tensors($self, /)
--

Plans the model for its input shapes. Call it before first use and after a resize.)"),
      method<resize_tensor_input>("resize_tensor_input",
                                  R"(resize_tensor_input($self, /, input_index, tensor_size, strict=False)
--

Changes an input's shape, from the next `allocate_tensors` on.

With `strict`, only dimensions that are -1 in its `shape_signature` may change.)"),
      method<run>("run", R"(run($self, /, *inputs, **named)
--

Sets the inputs, invokes, and returns the list of outputs, as one atomic step.

Inputs go by position, signature name or tensor name. It allocates, and resizes
to the inputs' shapes where the model allows.)"),
      PyMethodDef{},
  };
  static std::array slots{
      PyType_Slot{Py_tp_new, reinterpret_cast<void*>(create)},
      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      PyType_Slot{Py_tp_methods, methods.data()},
      PyType_Slot{},
  };
  static PyType_Spec spec{"fastlite._core.InterpreterBase", sizeof(InterpreterObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  return checked(PyType_FromSpec(&spec));
}

}  // namespace

Holder& holder_of(py::handle interpreter) {
  if (PyObject_TypeCheck(interpreter.ptr(), interpreter_type) == 0) {
    throw py::type_error(text("Expected a fastlite.Interpreter, but got ", Py_TYPE(interpreter.ptr())->tp_name));
  }
  return holder_unchecked(interpreter.ptr());
}

void bind_calls(py::module_& module) {
  py::object type = make_interpreter_type();
  module.attr("InterpreterBase") = type;
  interpreter_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  module.def("signature_function", signature_function);
}

}  // namespace fastlite::bindings
