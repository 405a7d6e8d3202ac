#include <algorithm>

#include "bindings/gil.h"
#include "bindings/holder.h"
#include "bindings/plugins.h"

namespace fastlite::bindings {
namespace {

bool is_list_or_tuple(py::handle value) { return py::isinstance<py::list>(value) || py::isinstance<py::tuple>(value); }

// The function may keep it, so it is never a view of memory that a later run reuses.
py::object argument_for(const Tensor* input) {
  if (input == nullptr) return py::none();
  if (!input->pinned || !runtime::is_viewable(input->type)) return copy_array(*input);
  return view_array(input->type, input->shape, input->pinned, false);
}

py::tuple as_results(const py::object& returned) {
  if (returned.is_none()) return py::tuple();
  return is_list_or_tuple(returned) ? py::tuple(returned) : py::tuple(py::make_tuple(returned));
}

void store(py::handle value, Tensor& tensor, const Shape* shape) {
  FL_CHECK(!value.is_none(), "the Python function gave None for ", runtime::describe(tensor));
  const Array array(value);
  FL_CHECK(array.holds(tensor.type), "the Python function gave ", array.type_name(), " values for ",
           runtime::describe(tensor), ", which has type ", tensor.type);
  FL_CHECK(shape == nullptr || array.has_shape(*shape), "the Python function gave shape ", array.shape(), " for ",
           runtime::describe(tensor), ", which has shape ", *shape);
  if (tensor.type == DType::kString) {
    tensor.shape = array.shape();
  } else if (tensor.storage == Storage::kDynamic) {
    tensor.resize(array.shape());
  }
  array.copy_to(tensor);
}

Shape to_output_shape(py::handle value) {
  try {
    return to_shape(value);
  } catch (const Error& error) {
    fail("the shape rule gave ", std::string(py::repr(value)), ", which is not a shape: ", error.what());
  }
}

}  // namespace

void call_on_tensors(py::handle function, std::span<Tensor* const> inputs, std::span<Tensor* const> outputs,
                     const std::vector<Shape>* shapes) {
  const py::tuple arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) arguments[i] = argument_for(inputs[i]);
  const py::tuple results = as_results(call_python(function, arguments));
  FL_CHECK(results.size() == outputs.size(), "the Python function returned ", results.size(), " values for ",
           outputs.size(), " outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    store(py::object(results[i]), *outputs[i], shapes != nullptr ? &(*shapes)[i] : nullptr);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor* input = inputs[i];
    if (input != nullptr && input->source->is_variable) store(py::object(arguments[i]), *input, &input->shape);
  }
}

std::vector<Shape> to_output_shapes(py::handle value, size_t outputs) {
  const auto is_sequence = [](py::handle item) { return PySequence_Check(item.ptr()) != 0; };
  FL_CHECK(is_sequence(value), "the shape rule gave ", std::string(py::repr(value)), ", which is not a shape");
  const py::tuple items(py::reinterpret_borrow<py::object>(value));
  const bool alone = items.empty() ? outputs == 1 : std::none_of(items.begin(), items.end(), is_sequence);
  std::vector<Shape> shapes;
  for (const py::handle item : alone ? py::tuple(py::make_tuple(value)) : items) {
    shapes.push_back(to_output_shape(item));
  }
  FL_CHECK(shapes.size() == outputs, "the shape rule gave ", shapes.size(), " shapes for ", outputs, " outputs");
  return shapes;
}

}  // namespace fastlite::bindings
