#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/arena_planner.h"
#include "delegates/xnnpack/library.h"
#include "ir/delegate.h"

namespace fastlite::xnnpack {

// An address that is known only when the program runs. The default is a null pointer.
struct Place {
  int block = -1;
  size_t offset = 0;

  Place operator+(size_t bytes) const { return {block, offset + bytes}; }
};

// A partition as a list of XNNPACK operators. XNNPACK's own graph runtime is not used, because it holds on to one
// thread pool and an arena of its own.
class Program final : public ir::Executable {
 public:
  Program(const ir::Site& site, const ir::Partition& partition);

  // Starts the operators of one lowered op, which the profiler shows as one event.
  void begin(const ir::Op& op, std::string name, std::vector<int> nodes);
  // The threads that the current op will run on, for the xnn_reshape_* functions.
  pthreadpool_t threads() const { return groups_.back().parallel ? pool_.handle() : nullptr; }

  Place place(const ir::Tensor& tensor);
  Place temporary(size_t bytes);
  // Lets `view` share the memory of `source`; false if both already have memory outside the partition.
  bool alias(const ir::Tensor& source, const ir::Tensor& view);

  // Appends a reshaped operator, with its xnn_setup_* function and a place for each of that function's pointers.
  template <typename... Pointers>
  void add(Operator op, xnn_status (*setup)(xnn_operator_t, Pointers...),
           const std::array<Place, sizeof...(Pointers)>& places) {
    add_stage(std::move(op), places, [setup](xnn_operator_t handle, void* const* addresses) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return setup(handle, static_cast<Pointers>(addresses[I])...);
      }(std::index_sequence_for<Pointers...>{});
    });
  }

  // Lays out the scratch memory.
  void finish();

  size_t scratch_bytes() const override { return scratch_bytes_; }
  bool reads(size_t input) const override { return blocks_[input].used(); }
  void run(const ir::Arguments& arguments) override;

 private:
  static constexpr size_t kMostPointers = 5;
  static constexpr int kScratch = -1;
  using Setup = std::function<xnn_status(xnn_operator_t, void* const*)>;

  struct Block {
    int argument = kScratch;  // counts the inputs, then the outputs
    Lifetime life{.first = -1};
    size_t offset = 0;  // in the scratch
    bool used() const { return life.first >= 0; }
  };
  struct Stage {
    Operator op;
    std::vector<Place> places;
    Setup setup;
  };
  struct Group {
    std::string name;
    std::vector<int> nodes;
    bool parallel = false;
    std::vector<Stage> stages;
  };

  void add_stage(Operator op, std::span<const Place> places, Setup setup);
  void bind(const ir::Arguments& arguments);

  ThreadPool& pool_;
  int subgraph_;
  std::vector<Block> blocks_;
  std::unordered_map<int, int> block_of_tensor_;
  std::vector<Group> groups_;
  int stage_count_ = 0;
  size_t scratch_bytes_ = 0;
  std::vector<const void*> bound_;  // the arguments, then the scratch, that the operators are set up for
  bool stale_ = true;
};

}  // namespace fastlite::xnnpack
