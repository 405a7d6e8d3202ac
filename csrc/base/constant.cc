#include "base/constant.h"

#include <pthread.h>

#include <atomic>
#include <map>
#include <mutex>
#include <new>
#include <utility>

namespace fastlite {
namespace {

std::atomic<uint64_t> next_id{1};

// One lock for all constants: it is taken only while planning, and a single lock can be held across fork.
std::recursive_mutex& planning_mutex() {
  static std::recursive_mutex mutex;
  static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { new (&mutex) std::recursive_mutex; });
  static_cast<void>(registered);
  return mutex;
}

}  // namespace

struct Constant::State {
  Bytes resident;
  std::weak_ptr<const std::byte> borrowed;
  std::unique_ptr<Source> source;
  bool released = false;
  std::map<std::string, std::weak_ptr<const void>> derived;
};

Constant::Constant(Buffer bytes) : Constant(bytes.size(), nullptr) { state_->resident = share(std::move(bytes)); }

Constant::Constant(size_t size, Bytes resident, std::unique_ptr<Source> source)
    : size_(size), id_(next_id++), state_(std::make_unique<State>()) {
  state_->resident = std::move(resident);
  state_->source = std::move(source);
}

Constant::~Constant() = default;

Constant::Bytes Constant::share(Buffer bytes) {
  const auto owner = std::make_shared<Buffer>(std::move(bytes));
  return {owner, owner->data()};
}

Constant::Bytes Constant::bytes() const {
  if (!state_->source) return state_->resident;
  const std::scoped_lock lock(planning_mutex());
  if (state_->resident) return state_->resident;
  Bytes found = state_->borrowed.lock();
  if (!found) state_->borrowed = found = state_->source->read();
  if (!state_->released) state_->resident = found;
  return found;
}

void Constant::release() const {
  if (!state_->source) return;
  const std::scoped_lock lock(planning_mutex());
  if (state_->released || !state_->source->retire(state_->resident.get())) return;
  state_->released = true;
  state_->borrowed = std::exchange(state_->resident, nullptr);
}

std::shared_ptr<const void> Constant::derive(const std::string& key,
                                             FunctionRef<std::shared_ptr<const void>()> make) const {
  const std::scoped_lock lock(planning_mutex());
  auto& cache = state_->derived;
  if (const auto entry = cache.find(key); entry != cache.end()) {
    if (auto found = entry->second.lock()) return found;
  }
  auto made = make();
  // Sweeping at powers of two keeps insertion cheap where many nodes derive from one constant.
  if ((cache.size() & (cache.size() - 1)) == 0) {
    std::erase_if(cache, [](const auto& entry) { return entry.second.expired(); });
  }
  cache[key] = made;
  return made;
}

}  // namespace fastlite
