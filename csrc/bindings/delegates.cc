#include <pybind11/stl.h>

#include <bit>

#include "bindings/holder.h"
#include "bindings/plugins.h"
#include "compute/simd/cpu.h"
#include "compute/simd/kernel_table.h"
#include "compute/simd/peak.h"
#include "core/limited_delegate.h"
#include "delegates/external/external_delegate.h"
#include "delegates/fused/fused_delegate.h"
#include "delegates/xnnpack/xnnpack_delegate.h"

namespace fastlite::bindings {

void bind_delegates(py::module_& module) {
  py::class_<ir::Delegate, std::shared_ptr<ir::Delegate>>(module, "Delegate")
      .def_property_readonly("name", &ir::Delegate::name);
  module.def("isa", [] { return compute::isa_name(compute::cpu().isa); });
  module.def("available_isas", [] {
    py::list names;
    for (const compute::Isa isa : compute::available_isas()) names.append(compute::isa_name(isa));
    return names;
  });
  module.def("available_kernels", compute::available_kernels);
  module.def("force_kernels", compute::force_kernels);
  module.def("take_kernels_run", compute::take_kernels_run);
  module.def("spin_multiply_adds", compute::spin_multiply_adds);
  module.def("fused_delegate", [](const std::string& precision) {
    return make_fused_delegate({.precision = parse_precision(precision, "precision")});
  });
  module.def("xnnpack_delegate", make_xnnpack_delegate);
  module.def("python_delegate", make_python_delegate);
  module.def("external_delegate", [](std::string name, uintptr_t create, uintptr_t destroy, const py::dict& given) {
    external::LibraryOptions options;
    for (const auto& [key, value] : given) options.emplace_back(py::str(key), py::str(value));
    return make_external_delegate(
        std::make_shared<external::Library>(std::move(name), std::bit_cast<external::abi::Create>(create),
                                            std::bit_cast<external::abi::Destroy>(destroy), std::move(options)));
  });
  module.def("limited_delegate",
             [](std::shared_ptr<ir::Delegate> delegate, int subgraph, std::optional<std::set<int>> nodes,
                std::optional<std::set<std::string>> operators) {
               return limit_delegate(std::move(delegate), {subgraph, std::move(nodes), std::move(operators)});
             });
  module.def("add_delegate", [](py::handle interpreter, const std::shared_ptr<ir::Delegate>& delegate) {
    if (!delegate) throw py::type_error("The delegate is None");
    Access(interpreter)->add_delegate(delegate);
  });
}

}  // namespace fastlite::bindings
