#include "core/registry.h"

#include "bindings/bindings.h"
#include "flex/rule.h"

namespace fastlite::bindings {

void bind_registry(py::module_& module) {
  module.def("registered_operators", [] {
    py::dict operators;
    for (const auto& [name, registration] : kernel_registry()) {
      operators[py::cast(name)] = py::make_tuple(registration.traits.types, registration.traits.custom);
    }
    return operators;
  });
  module.def("flex_operators", [] {
    py::dict families;
    for (const auto& [name, rule] : flex::rules()) families[py::cast(name)] = rule.family;
    return families;
  });
}

}  // namespace fastlite::bindings
