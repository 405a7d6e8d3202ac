#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "core/kernel.h"

namespace fastlite {

struct Registration {
  std::function<std::unique_ptr<Kernel>(const Node&)> create;
  KernelTraits traits;
};

// The builtin kernels, by operator name.
const std::map<std::string_view, Registration>& kernel_registry();

// Restates operators that have no kernel as ones that do. The file's nodes and tensors keep their indices. Returns its
// argument if there is nothing to do; `is_supplied` says which operators the user runs.
using Translator = std::shared_ptr<const model::Model> (*)(std::shared_ptr<const model::Model> model,
                                                           FunctionRef<bool(std::string_view name)> is_supplied);
bool add_translator(Translator translator);
const std::vector<Translator>& translators();

}  // namespace fastlite
