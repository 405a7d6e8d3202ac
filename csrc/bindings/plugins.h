#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bindings/bindings.h"
#include "core/context.h"

// Operators and delegates that are written in Python. All of these need the GIL.
namespace fastlite::bindings {

// A Python object that an engine uses. A plug-in may refer to its interpreter, and the collector cannot follow a
// reference from C++, so the object lives in the keeper: a dictionary that the Python interpreter owns.
// Only the destructor may be called without the GIL.
class Kept {
 public:
  Kept(py::handle keeper, py::handle object);
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;
  ~Kept();

  py::object keeper() const;
  py::object get() const { return keeper()[key_]; }

 private:
  py::object weak_keeper_;
  py::object key_;
};

// Adds a kernel for each `fastlite.CustomOp` in `custom_ops`.
void add_custom_ops(Settings& settings, const model::Model& model, py::handle keeper, const py::dict& custom_ops);
// A `fastlite.PythonDelegate`. `refusal` gives why a node is declined, or an empty string.
std::shared_ptr<ir::Delegate> make_python_delegate(py::handle keeper, std::string name, py::handle refusal,
                                                   py::handle compile, py::handle shapes);

// Calls `function` with an array for each input (None for a null one), and stores what it returns, and any change that
// it made to a variable. `shapes` has one for each output, or is null if they are dynamic and may take any.
void call_on_tensors(py::handle function, std::span<Tensor* const> inputs, std::span<Tensor* const> outputs,
                     const std::vector<Shape>* shapes);

// What a shape rule returned: a shape for each output or, if there is one output, its shape alone.
std::vector<Shape> to_output_shapes(py::handle value, size_t outputs);

}  // namespace fastlite::bindings
