#include "core/registry.h"

#include "bindings/bindings.h"

namespace fastlite::bindings {

void bind_registry(py::module_& module) {
  module.def("registered_operators", [] {
    py::dict operators;
    for (const auto& [name, registration] : kernel_registry()) {
      operators[py::cast(name)] = py::make_tuple(registration.traits.types, registration.traits.custom);
    }
    return operators;
  });
}

}  // namespace fastlite::bindings
