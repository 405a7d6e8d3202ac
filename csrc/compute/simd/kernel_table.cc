#include "compute/simd/kernel_table.h"

#include <algorithm>

#include "base/error.h"

namespace fastlite::compute {
namespace {

std::vector<const AnyKernelTable*>& tables() {
  static std::vector<const AnyKernelTable*> all;
  return all;
}

std::vector<std::string> forced_names;

template <typename Predicate>
std::vector<std::string> names_where(const Predicate& wanted) {
  std::vector<std::string> names;
  for (const AnyKernelTable* table : tables()) {
    for (const KernelId* id : table->ids()) {
      if (wanted(*id)) names.emplace_back(id->name);
    }
  }
  return names;
}

}  // namespace

AnyKernelTable::AnyKernelTable() { tables().push_back(this); }

bool AnyKernelTable::is_forced(const KernelId& id) { return std::ranges::count(forced_names, id.name) > 0; }

std::vector<std::string> available_kernels() {
  return names_where([](const KernelId& /*id*/) { return true; });
}

void force_kernels(std::vector<std::string> names) {
  const std::vector<std::string> known = available_kernels();
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0) reject("There is no kernel '", name, "' for this processor");
  }
  forced_names = std::move(names);
}

std::vector<std::string> take_kernels_run() {
  return names_where([](const KernelId& id) { return std::exchange(id.ran, false); });
}

}  // namespace fastlite::compute
