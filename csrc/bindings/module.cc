#include "bindings/bindings.h"

PYBIND11_MODULE(_core, module) {
  using namespace fastlite::bindings;
  module.doc() = "The compiled part of fastlite. It is private: use the package.";
  bind_errors(module);
  bind_buffers(module);
  bind_calls(module);
  bind_delegates(module);
  bind_details(module);
  bind_graph(module);
  bind_lifetime(module);
  bind_profile(module);
  bind_schema(module);
  bind_state(module);
  bind_tables(module);
}
