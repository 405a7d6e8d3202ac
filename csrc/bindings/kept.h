#pragma once

#include "bindings/bindings.h"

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

}  // namespace fastlite::bindings
