#include "core/registry.h"

namespace fastlite {
namespace {

std::map<std::string_view, Registration>& registrations() {
  static std::map<std::string_view, Registration> by_name;
  return by_name;
}

}  // namespace

bool add_kernel(std::string_view name, KernelFactory factory, const KernelTraits& traits) {
  return registrations().try_emplace(name, Registration{factory, traits}).second;
}

const std::map<std::string_view, Registration>& kernel_registry() { return registrations(); }

}  // namespace fastlite
