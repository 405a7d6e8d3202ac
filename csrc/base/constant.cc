#include "base/constant.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "base/fork_safe_mutex.h"

namespace fastlite {
namespace {

std::atomic<uint64_t> next_id{1};

}  // namespace

struct Constant::State {
  ForkSafeMutex mutex;
  Bytes resident;
  std::weak_ptr<const std::byte> borrowed;
  std::unique_ptr<Source> source;
  std::shared_ptr<WeightStore> store;
  bool released = false;
};

Constant::Constant(Buffer bytes) : Constant(bytes.size(), nullptr) { state_->resident = share(std::move(bytes)); }

Constant::Constant(size_t size, Bytes resident, std::unique_ptr<Source> source, std::shared_ptr<WeightStore> store)
    : size_(size), id_(next_id++), state_(std::make_unique<State>()) {
  state_->resident = std::move(resident);
  state_->source = std::move(source);
  state_->store = std::move(store);
}

Constant::~Constant() = default;

Constant::Bytes Constant::share(Buffer bytes) {
  const auto owner = std::make_shared<Buffer>(std::move(bytes));
  return {owner, owner->data()};
}

Constant::Bytes Constant::bytes() const {
  if (!state_->source) return state_->resident;
  const std::scoped_lock lock(state_->mutex);
  if (state_->resident) return state_->resident;
  Bytes found = state_->borrowed.lock();
  if (!found) state_->borrowed = found = state_->source->read();
  if (!state_->released) state_->resident = found;
  return found;
}

void Constant::release() const {
  if (!state_->source) return;
  const std::scoped_lock lock(state_->mutex);
  if (state_->released || !state_->source->retire(state_->resident.get())) return;
  state_->released = true;
  state_->borrowed = std::exchange(state_->resident, nullptr);
}

bool Constant::is_read_in_parts() const { return state_->source && state_->source->is_read_in_parts(); }

void Constant::read_part(size_t offset, std::span<std::byte> part) const { state_->source->read_part(offset, part); }

std::shared_ptr<WeightStore> Constant::store() const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->store) state_->store = std::make_shared<WeightStore>();
  return state_->store;
}

}  // namespace fastlite
