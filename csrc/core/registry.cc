#include "core/registry.h"

namespace fastlite {
namespace {

std::map<std::string_view, Registration>& registrations() {
  static std::map<std::string_view, Registration> by_name;
  return by_name;
}

std::vector<Translator>& registered_translators() {
  static std::vector<Translator> all;
  return all;
}

}  // namespace

bool add_kernel(std::string_view name, KernelFactory factory, const KernelTraits& traits) {
  return registrations().try_emplace(name, Registration{factory, traits}).second;
}

const std::map<std::string_view, Registration>& kernel_registry() { return registrations(); }

bool add_translator(Translator translator) {
  registered_translators().push_back(translator);
  return true;
}

const std::vector<Translator>& translators() { return registered_translators(); }

}  // namespace fastlite
