#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/arena_planner.h"
#include "ir/graph.h"
#include "schedule/call.h"

namespace fastlite::schedule {

struct Options {
  int subgraph = 0;  // for profiles
  // Called in the handler for a call's Error, with the call's position, to throw one that says where it happened.
  std::function<void(size_t position, std::span<const int> nodes)> explain{};
  // A block of up to this many bytes shares memory only with blocks of its own size.
  size_t exclusive_bytes = 0;
  // For calls whose tensors do not show how long they take.
  bool always_interruptible = false;
};

// For a partition of that graph: an error names the last node of its call.
Options partition_options(const ir::Graph& graph);

// Runs calls in order. The tensors between them share its scratch memory, as their lifetimes and the calls' declared
// aliasing allow. It holds the constants that the calls read, and keeps no pointer to a tensor.
class Schedule final : public ir::Executable {
 public:
  // Where a tensor lies in the scratch memory, if it does; and the position of the first call that writes an output.
  struct Layout {
    std::vector<std::pair<const ir::Tensor*, size_t>> offsets;
    std::vector<int> first_writes;
  };

  // The arguments of `run` follow `inputs` and `outputs`, which list no tensor twice.
  Schedule(const Tensors& inputs, const Tensors& outputs, std::vector<Call> calls, Options options = {},
           Layout* layout = nullptr);

  size_t scratch_bytes() const override { return arena_.bytes; }
  bool reads(size_t /*input*/) const override { return false; }
  std::optional<size_t> updated_input(size_t output) const override { return updated_inputs_[output]; }
  void run(const ir::Arguments& arguments) override;

 private:
  class Builder;

  // Where an argument is, relative to memory that may move between runs.
  struct Address {
    enum class Base : uint8_t { kNowhere, kConstant, kInput, kOutput, kScratch } base = Base::kNowhere;
    size_t index = 0;  // among its like; for scratch, the block
    size_t offset = 0;
  };

  struct Entry {
    size_t first = 0;  // of its addresses: the inputs, the outputs, then the scratch
    size_t inputs = 0;
    size_t outputs = 0;
    bool is_interruptible = false;
    size_t position = 0;  // among the calls as they were given
    Call call;            // less its tensors
  };

  bool has_moved(const ir::Arguments& arguments) const;
  const void* base_of(const Address& address, const ir::Arguments& arguments) const;
  void bind(const ir::Arguments& arguments);

  Options options_;
  std::vector<Entry> entries_;
  std::vector<Address> addresses_;
  std::vector<Constant::Bytes> constants_;
  std::vector<std::optional<size_t>> updated_inputs_;
  ArenaLayout arena_;

  // The addresses as pointers, and the arguments that they were worked out for.
  std::vector<void*> pointers_;
  std::vector<std::pair<size_t, const void*>> moving_inputs_;
  std::vector<void*> bound_outputs_;
  std::optional<const std::byte*> bound_scratch_;
};

}  // namespace fastlite::schedule
