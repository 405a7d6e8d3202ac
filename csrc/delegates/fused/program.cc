#include "delegates/fused/program.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/arena_planner.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "compute/simd/cpu.h"
#include "delegates/fused/fused_delegate.h"
#include "delegates/fused/views.h"

namespace fastlite::fused {
namespace {

// Reading the clock costs as much as a small step does, so this much is read or written between checks for Ctrl-C.
constexpr size_t kBytesPerInterruptCheck = 256 << 10;

// Where an argument is, relative to memory that may move between runs.
struct Address {
  enum class Base : uint8_t { kNowhere, kConstant, kInput, kOutput, kScratch } base = Base::kNowhere;
  size_t index = 0;  // among its like; for scratch, the block
  size_t offset = 0;
};

struct Call {
  std::unique_ptr<steps::Step> step;
  size_t first = 0;  // of its addresses: the inputs, the outputs, then the scratch
  size_t inputs = 0;
  size_t outputs = 0;
  std::string name;
  std::vector<int> nodes;
  bool is_interruptible = false;
};

class Program final : public ir::Executable {
 public:
  Program(const ir::Graph& source, const Graph& graph, std::vector<Task> tasks, int threads) : source_(source) {
    const Views views(graph, tasks);
    Layout layout;
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      if (graph.inputs()[i]->constant) continue;
      layout.wholes[graph.inputs()[i]] = {Address::Base::kInput, i};
      moving_inputs_.emplace_back(i, nullptr);
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) layout.wholes[graph.outputs()[i]] = {Address::Base::kOutput, i};
    for (Task& task : tasks) add_call(std::move(task), views, layout);
    // Threads divide a tensor in proportion, so memory that always holds one size stays with one core.
    arena_ =
        threads > 1 ? plan_arena_by_size(layout.blocks, threads * compute::cpu().l2_bytes) : plan_arena(layout.blocks);
    pointers_.resize(addresses_.size());
  }

  size_t scratch_bytes() const override { return arena_.bytes; }
  // It holds the constants that its steps read itself.
  bool reads(size_t /*input*/) const override { return false; }

  void run(const ir::Arguments& arguments) override {
    if (has_moved(arguments)) bind(arguments);
    const int64_t spread_before = arguments.pool.spread_calls();
    if (spreads_often_) {
      arguments.pool.with_threads_ready([&] { run_calls(arguments); });
    } else {
      run_calls(arguments);
    }
    spreads_often_ = arguments.pool.spread_calls() > spread_before + 1;
  }

 private:
  void run_calls(const ir::Arguments& arguments) const {
    for (const Call& call : calls_) {
      if (call.is_interruptible) check_interrupt();
      void* const* pointers = pointers_.data() + call.first;
      const ir::Arguments own{{pointers, call.inputs},
                              {pointers + call.inputs, call.outputs},
                              static_cast<std::byte*>(pointers[call.inputs + call.outputs]),
                              arguments.pool};
      try {
        if (arguments.profiler == nullptr) [[likely]] {
          call.step->run(own);
        } else {
          const Profiler::Scope scope(*arguments.profiler, call.name, kFusedDelegateName, source_.index, call.nodes);
          call.step->run(own);
        }
      } catch (const Error& error) {
        const int node = call.nodes.back();
        fail("node ", node, " (", source_.nodes[node].source->name, "): ", error.what());
      }
    }
  }

  struct Layout {
    std::unordered_map<const Tensor*, Address> wholes;
    std::vector<Lifetime> blocks;
    size_t unchecked_bytes = 0;
  };

  Address add_block(size_t bytes, Layout& layout) const {
    const int now = static_cast<int>(calls_.size());
    layout.blocks.push_back({bytes, now, now});
    return {Address::Base::kScratch, layout.blocks.size() - 1};
  }

  Address address_of(Views::Place place, Layout& layout) {
    const auto [entry, is_new] = layout.wholes.try_emplace(place.whole);
    if (is_new && place.whole->constant) {
      entry->second = {Address::Base::kConstant, constants_.size()};
      constants_.push_back(place.whole->constant->bytes());
    } else if (is_new) {
      entry->second = add_block(bytes_of(*place.whole), layout);
    }
    Address address = entry->second;
    if (address.base == Address::Base::kScratch) layout.blocks[address.index].last = static_cast<int>(calls_.size());
    address.offset = place.offset;
    return address;
  }

  void add_call(Task task, const Views& views, Layout& layout) {
    const size_t first = addresses_.size();
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      const bool needed = task.inputs[i] != nullptr && (!task.inputs[i]->constant || task.step->reads(i));
      addresses_.push_back(needed ? address_of(views.place_of(*task.inputs[i]), layout) : Address{});
    }
    for (const Tensor* output : task.outputs) addresses_.push_back(address_of(views.place_of(*output), layout));
    addresses_.push_back(add_block(task.step->scratch_bytes(), layout));
    for (const Tensors* tensors : {&task.inputs, &task.outputs}) {
      for (const Tensor* tensor : *tensors) layout.unchecked_bytes += tensor != nullptr ? bytes_of(*tensor) : 0;
    }
    const bool is_interruptible = layout.unchecked_bytes >= kBytesPerInterruptCheck;
    if (is_interruptible) layout.unchecked_bytes = 0;
    calls_.push_back({std::move(task.step), first, task.inputs.size(), task.outputs.size(), std::move(task.name),
                      std::move(task.nodes), is_interruptible});
  }

  bool has_moved(const ir::Arguments& arguments) const {
    return arguments.scratch != bound_scratch_ || !std::ranges::equal(arguments.outputs, bound_outputs_) ||
           std::ranges::any_of(moving_inputs_,
                               [&](const auto& seen) { return arguments.inputs[seen.first] != seen.second; });
  }

  const void* base_of(const Address& address, const ir::Arguments& arguments) const {
    switch (address.base) {
      case Address::Base::kConstant:
        return constants_[address.index].get();
      case Address::Base::kInput:
        return arguments.inputs[address.index];
      case Address::Base::kOutput:
        return arguments.outputs[address.index];
      case Address::Base::kScratch:
        return arguments.scratch + arena_.offsets[address.index];
      default:
        return nullptr;
    }
  }

  void bind(const ir::Arguments& arguments) {
    for (size_t i = 0; i < addresses_.size(); ++i) {
      pointers_[i] =
          static_cast<std::byte*>(const_cast<void*>(base_of(addresses_[i], arguments))) + addresses_[i].offset;
    }
    bound_scratch_ = arguments.scratch;
    bound_outputs_.assign(arguments.outputs.begin(), arguments.outputs.end());
    for (auto& [position, seen] : moving_inputs_) seen = arguments.inputs[position];
  }

  const ir::Graph& source_;
  std::vector<Call> calls_;
  std::vector<Address> addresses_;
  std::vector<Constant::Bytes> constants_;
  ArenaLayout arena_;
  bool spreads_often_ = false;  // as the last run did

  // The addresses as pointers, and the arguments that they were worked out for.
  std::vector<void*> pointers_;
  std::vector<std::pair<size_t, const void*>> moving_inputs_;
  std::vector<void*> bound_outputs_;
  const std::byte* bound_scratch_ = nullptr;
};

}  // namespace

std::unique_ptr<ir::Executable> make_program(const ir::Graph& source, const Graph& graph, std::vector<Task> tasks,
                                             int threads) {
  return std::make_unique<Program>(source, graph, std::move(tasks), threads);
}

}  // namespace fastlite::fused
