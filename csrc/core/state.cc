#include "core/state.h"

#include "base/error.h"

namespace fastlite {

int32_t State::handle(const std::string& name) {
  const auto [entry, added] = handles_.try_emplace(name, static_cast<int32_t>(slots_.size()));
  if (added) {
    Slot& created = slots_.emplace_back();
    created.name = name;
    created.value.storage = Storage::kDynamic;
  }
  return entry->second;
}

State::Slot& State::slot(int32_t handle) {
  FL_CHECK(handle >= 0 && static_cast<size_t>(handle) < handles_.size(), "there is no resource with the handle ",
           handle);
  return slots_[handle];
}

void State::reset() {
  for (Slot& each : slots_) {
    each.assigned = false;
    ++each.version;
  }
}

}  // namespace fastlite
