#include <mutex>
#include <utility>

#include "base/interrupt.h"
#include "bindings/gil.h"
#include "bindings/holder.h"
#include "bindings/plugins.h"
#include "delegates/fused/fused_delegate.h"
#include "delegates/xnnpack/xnnpack_delegate.h"
#include "platform/platform.h"

namespace fastlite::bindings {
namespace {

// pybind11 holds no pointers to const.
struct LoadedModel {
  std::shared_ptr<const model::Model> model;
};

LoadedModel load_file(const std::string& path) {
  LoadedModel loaded;
  without_gil([&] { loaded.model = model::load_file(path); });
  return loaded;
}

LoadedModel load_content(const py::buffer& content) {
  const py::buffer_info buffer = content.request();
  if (PyBuffer_IsContiguous(buffer.view(), 'C') == 0) return load_content(checked(PyBytes_FromObject(content.ptr())));
  return {model::load_content({static_cast<const std::byte*>(buffer.ptr), static_cast<size_t>(buffer.view()->len)})};
}

py::bytes content(const LoadedModel& loaded) {
  const Buffer bytes = model::file_content(*loaded.model);
  return {bytes.as<char>(), bytes.size()};
}

void replace_engine(py::handle interpreter, std::unique_ptr<Engine> engine) {
  Holder& holder = holder_of(interpreter);
  const std::scoped_lock lock(*holder.lock);
  holder.engine.swap(engine);
}

void open(py::handle interpreter, const LoadedModel& loaded, py::handle keeper, int threads, bool use_default_delegates,
          bool preserve_all_tensors, bool keep_node_order, bool single_node_partitions, const py::dict& custom_ops) {
  Settings settings;
  settings.threads = threads;
  if (use_default_delegates) {
    settings.default_delegates = {make_fused_delegate(default_fused_options()), make_xnnpack_delegate()};
  }
  settings.preserve_all_tensors = preserve_all_tensors;
  settings.keep_node_order = keep_node_order;
  settings.single_node_partitions = single_node_partitions;
  add_custom_ops(settings, *loaded.model, keeper, custom_ops);
  try {
    replace_engine(interpreter,
                   std::make_unique<Engine>(loaded.model, std::move(settings), runtime::Host{without_gil, log_info}));
  } catch (const Error& error) {
    reject(error.what());
  }
}

}  // namespace

void bind_lifetime(py::module_& module) {
  interrupt_hook = poll_signals;
  py::class_<LoadedModel>(module, "LoadedModel").def("content", content);
  module.def("load_file", load_file);
  module.def("load_content", load_content);
  module.def("open", open, py::arg("interpreter"), py::arg("model"), py::arg("keeper"), py::arg("threads"),
             py::arg("use_default_delegates"), py::arg("preserve_all_tensors"), py::arg("keep_node_order"),
             py::arg("single_node_partitions"), py::arg("custom_ops"));
  module.def("model_of", [](py::handle interpreter) { return LoadedModel{Access(interpreter)->context().model}; });
  module.def("close", [](py::handle interpreter) {
    replace_engine(interpreter, nullptr);
    platform::trim_heap();
  });
#ifndef _WIN32
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(CallLock::before_fork),
      py::arg("after_in_parent") = py::cpp_function([] { CallLock::after_fork(false); }),
      py::arg("after_in_child") = py::cpp_function([] { CallLock::after_fork(true); }));
#endif
}

}  // namespace fastlite::bindings
