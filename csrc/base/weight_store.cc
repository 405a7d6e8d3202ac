#include "base/weight_store.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/fork_safe_mutex.h"

namespace fastlite {

struct WeightStore::Forms {
  struct Entry {
    ForkSafeMutex making;
    std::weak_ptr<const void> form;
  };

  // Waiting for the table to double keeps the cost of sweeps constant for each form.
  void sweep() {
    constexpr size_t kFewestSwept = 64;
    if (entries.size() < std::max(2 * size_after_sweep, kFewestSwept)) return;
    std::erase_if(entries, [](const auto& each) {
      return each.second.use_count() <= 1 && (!each.second || each.second->form.expired());
    });
    size_after_sweep = entries.size();
  }

  ForkSafeMutex mutex;  // guards `entries` and the `form` of each
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries;
  size_t size_after_sweep = 0;
};

WeightStore::WeightStore() : forms_(std::make_unique<Forms>()) {}
WeightStore::~WeightStore() = default;

std::shared_ptr<const void> WeightStore::find_or_make(const Key& key, FunctionRef<std::shared_ptr<const void>()> make) {
  std::unique_lock table(forms_->mutex);
  forms_->sweep();
  std::shared_ptr<Forms::Entry>& place = forms_->entries[key.bytes()];
  if (!place) place = std::make_shared<Forms::Entry>();
  const std::shared_ptr<Forms::Entry> entry = place;
  table.unlock();

  const std::scoped_lock making(entry->making);
  std::shared_ptr<const void> form = entry->form.lock();
  if (!form) {
    form = make();
    table.lock();
    entry->form = form;
  }
  return form;
}

}  // namespace fastlite
