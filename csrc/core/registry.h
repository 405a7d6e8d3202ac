#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string_view>

#include "core/kernel.h"

namespace fastlite {

struct Registration {
  std::function<std::unique_ptr<Kernel>(const Node&)> create;
  KernelTraits traits;
};

// The builtin kernels, by operator name.
const std::map<std::string_view, Registration>& kernel_registry();

}  // namespace fastlite
