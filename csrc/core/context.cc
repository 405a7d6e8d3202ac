#include "core/context.h"

#include <algorithm>
#include <utility>

#include "core/subgraph.h"

namespace fastlite {

bool Settings::has_plugins() const {
  return !custom_kernels.empty() || std::ranges::any_of(delegates, &ir::Delegate::is_plugin);
}

Context::Context(std::shared_ptr<const model::Model> loaded, Settings chosen)
    : model(std::move(loaded)), settings(std::move(chosen)), pool(settings.threads) {}

Context::~Context() = default;

Subgraph& Context::subgraph(int64_t index) {
  FL_CHECK(index >= 0 && index < std::ssize(subgraphs), "there is no subgraph ", index, "; the model has ",
           subgraphs.size());
  return *subgraphs[static_cast<size_t>(index)];
}

const Registration* Context::find_kernel(const model::Operator& op) const {
  if (const auto own = settings.custom_kernels.find(op.name); op.is_custom && own != settings.custom_kernels.end()) {
    return &own->second;
  }
  if (!op.obstacle.empty()) return nullptr;
  const auto found = kernel_registry().find(op.name);
  return found != kernel_registry().end() && found->second.traits.custom == op.is_custom ? &found->second : nullptr;
}

}  // namespace fastlite
