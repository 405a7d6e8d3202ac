#include <bit>
#include <utility>

#include "bindings/bindings.h"
#include "delegates/external/external_delegate.h"

namespace fastlite::bindings {

void bind_external(py::module_& module) {
  module.def("external_delegate", [](std::string name, uintptr_t create, uintptr_t destroy, const py::dict& given) {
    external::LibraryOptions options;
    for (const auto& [key, value] : given) options.emplace_back(py::str(key), py::str(value));
    return make_external_delegate(
        std::make_shared<external::Library>(std::move(name), std::bit_cast<external::abi::Create>(create),
                                            std::bit_cast<external::abi::Destroy>(destroy), std::move(options)));
  });
}

}  // namespace fastlite::bindings
