#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compute/simd/cpu.h"

// Alternative kernels are declared in a table, and chosen by their costs. Tests list the entries, force each in turn,
// and see which ran.
//
//   struct Scaler {
//     KernelId id;
//     void (*scale)(float* values, size_t count);
//   };
//   const KernelTable<Scaler> kScalers([] { return std::vector<Scaler>{{{"scale/plain"}, scale_plainly}}; });
//
//   const Scaler* scaler = kScalers.select([&](const Scaler& each) { return cost_of(each); });
//   scaler->id.note_run();
namespace fastlite::compute {

struct KernelId {
  std::string_view name;        // "family/kernel"
  bool Cpu::* needs = nullptr;  // a feature of the processor, if any
  mutable bool ran = false;

  // Cheap enough for every run of a step: once the flag is set, it is only read.
  void note_run() const {
    if (!__atomic_load_n(&ran, __ATOMIC_RELAXED)) __atomic_store_n(&ran, true, __ATOMIC_RELAXED);
  }
};

// The cost of an entry that cannot solve the problem.
inline constexpr double kUnsuited = std::numeric_limits<double>::infinity();

// These three are for tests, and may not be called while a model is being planned or run.
std::vector<std::string> available_kernels();
// Plans made from now on take these wherever they suit, whatever their cost.
void force_kernels(std::vector<std::string> names);
// Those that ran since the last call.
std::vector<std::string> take_kernels_run();

class AnyKernelTable {
 public:
  virtual std::vector<const KernelId*> ids() const = 0;

 protected:
  AnyKernelTable();
  ~AnyKernelTable() = default;
  static bool is_forced(const KernelId& id);
};

// Define it at namespace scope, with a lambda of its own that returns the entries. Each has a KernelId named `id`.
template <typename Entry>
class KernelTable final : public AnyKernelTable {
 public:
  // The lambda runs on first use, since it may ask about the processor.
  template <typename Declare>
  explicit KernelTable(Declare /*declare*/)
      : entries_([]() -> const std::vector<Entry>& {
          static const std::vector<Entry> entries = supported(Declare()());
          return entries;
        }) {}

  // Those that this processor can run.
  const std::vector<Entry>& entries() const { return entries_(); }

  // The first of the cheapest entries, or null if all are kUnsuited.
  template <typename Cost>
  const Entry* select(const Cost& cost_of) const {
    const Entry* best = nullptr;
    double least = kUnsuited;
    for (const Entry& entry : entries()) {
      const double cost = cost_of(entry);
      if (cost < kUnsuited && is_forced(entry.id)) return &entry;
      if (cost >= least) continue;
      best = &entry;
      least = cost;
    }
    return best;
  }

  std::vector<const KernelId*> ids() const override {
    std::vector<const KernelId*> all;
    for (const Entry& entry : entries()) all.push_back(&entry.id);
    return all;
  }

 private:
  static std::vector<Entry> supported(std::vector<Entry> entries) {
    std::erase_if(entries, [](const Entry& entry) { return entry.id.needs != nullptr && !(cpu().*entry.id.needs); });
    return entries;
  }

  const std::vector<Entry>& (*entries_)();
};

}  // namespace fastlite::compute
