#include "schedule/schedule.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "base/error.h"
#include "base/interrupt.h"
#include "schedule/aliases.h"

namespace fastlite::schedule {
namespace {

// Reading the clock costs as much as a small step does, so this much is read or written between checks for Ctrl-C.
constexpr size_t kBytesPerInterruptCheck = 256 << 10;

}  // namespace

Options partition_options(const ir::Graph& graph) {
  const auto explain = [&graph](size_t /*position*/, std::span<const int> nodes) {
    try {
      throw;
    } catch (const Error& error) {
      if (nodes.empty()) throw;
      fail("node ", nodes.back(), " (", graph.nodes[nodes.back()].source->name, "): ", error.what());
    }
  };
  return {graph.index, explain};
}

// Gives each call's arguments their addresses, and notes how long each block of scratch memory is in use.
class Schedule::Builder {
 public:
  Builder(Schedule& schedule, const Aliases& aliases) : schedule_(schedule), aliases_(aliases) {}

  void add(Call call, size_t position) {
    std::vector<Address>& addresses = schedule_.addresses_;
    Entry entry{addresses.size(), call.inputs.size(), call.outputs.size(), false, position, {}};
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const ir::Tensor* input = call.inputs[i];
      const bool packed = input != nullptr && input->constant && !call.step->reads(i);
      addresses.push_back(packed ? Address{} : address_of(input));
    }
    for (const ir::Tensor* output : call.outputs) addresses.push_back(address_of(output));
    addresses.push_back(add_block(call.step->scratch_bytes()));
    unchecked_bytes_ += call.step->scratch_bytes();
    for (Tensors* tensors : {&call.inputs, &call.outputs}) {
      for (const ir::Tensor* tensor : std::exchange(*tensors, {})) {
        unchecked_bytes_ += tensor != nullptr ? bytes_of(*tensor) : 0;
      }
    }
    entry.is_interruptible = schedule_.options_.always_interruptible || unchecked_bytes_ >= kBytesPerInterruptCheck;
    if (entry.is_interruptible) unchecked_bytes_ = 0;
    entry.call = std::move(call);
    schedule_.entries_.push_back(std::move(entry));
  }

  std::unordered_map<const ir::Tensor*, Address> wholes;
  std::vector<Lifetime> blocks;

 private:
  int now() const { return static_cast<int>(schedule_.entries_.size()); }

  Address add_block(size_t bytes) {
    blocks.push_back({bytes, now(), now()});
    return {Address::Base::kScratch, blocks.size() - 1};
  }

  Address address_of(const ir::Tensor* tensor) {
    if (tensor == nullptr) return {};
    const auto [whole, offset] = aliases_.place_of(*tensor);
    const auto [found, is_new] = wholes.try_emplace(whole);
    if (is_new && whole->constant) {
      found->second = {Address::Base::kConstant, schedule_.constants_.size()};
      schedule_.constants_.push_back(whole->constant->bytes());
    } else if (is_new) {
      found->second = add_block(bytes_of(*whole));
    }
    const Address& address = found->second;
    if (address.base == Address::Base::kScratch) blocks[address.index].last = now();
    return {address.base, address.index, offset};
  }

  Schedule& schedule_;
  const Aliases& aliases_;
  size_t unchecked_bytes_ = 0;
};

Schedule::Schedule(const Tensors& inputs, const Tensors& outputs, std::vector<Call> calls, Options options,
                   Layout* layout)
    : options_(std::move(options)) {
  const Aliases aliases(calls, outputs);
  Builder builder(*this, aliases);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->constant) continue;
    builder.wholes[inputs[i]] = {Address::Base::kInput, i};
    moving_inputs_.emplace_back(i, nullptr);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    builder.wholes[outputs[i]] = {Address::Base::kOutput, i};
    const ir::Tensor* origin = aliases.origin(*outputs[i]);
    updated_inputs_.push_back(origin != nullptr ? std::optional(builder.wholes.at(origin).index) : std::nullopt);
    if (layout != nullptr) layout->first_writes.push_back(aliases.first_write(*outputs[i]));
  }
  Tensors written;
  entries_.reserve(calls.size());
  for (size_t position = 0; position < calls.size(); ++position) {
    Call& call = calls[position];
    if (layout != nullptr) std::ranges::remove_copy(call.outputs, std::back_inserter(written), nullptr);
    if (!aliases.is_needless(position)) builder.add(std::move(call), position);
  }
  const size_t exclusive = options_.exclusive_bytes;
  arena_ = exclusive > 0 ? plan_arena_by_size(builder.blocks, exclusive) : plan_arena(builder.blocks);
  pointers_.resize(addresses_.size());
  for (const ir::Tensor* tensor : written) {
    const auto [whole, offset] = aliases.place_of(*tensor);
    const Address& address = builder.wholes[whole];
    if (address.base == Address::Base::kScratch)
      layout->offsets.emplace_back(tensor, arena_.offsets[address.index] + offset);
  }
}

void Schedule::run(const ir::Arguments& arguments) {
  if (has_moved(arguments)) bind(arguments);
  for (const Entry& entry : entries_) {
    if (entry.is_interruptible) check_interrupt();
    void* const* pointers = pointers_.data() + entry.first;
    const ir::Arguments own{{pointers, entry.inputs},
                            {pointers + entry.inputs, entry.outputs},
                            static_cast<std::byte*>(pointers[entry.inputs + entry.outputs]),
                            arguments.pool,
                            arguments.profiler};
    const Call& call = entry.call;
    try {
      if (arguments.profiler == nullptr) [[likely]] {
        call.step->run(own);
      } else {
        const Profiler::Scope scope(*arguments.profiler, call.name, call.backend, options_.subgraph, call.nodes);
        call.step->run(own);
      }
    } catch (const Error&) {
      if (options_.explain) options_.explain(entry.position, call.nodes);
      throw;
    }
  }
}

bool Schedule::has_moved(const ir::Arguments& arguments) const {
  return arguments.scratch != bound_scratch_ || !std::ranges::equal(arguments.outputs, bound_outputs_) ||
         std::ranges::any_of(moving_inputs_,
                             [&](const auto& seen) { return arguments.inputs[seen.first] != seen.second; });
}

const void* Schedule::base_of(const Address& address, const ir::Arguments& arguments) const {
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

void Schedule::bind(const ir::Arguments& arguments) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    pointers_[i] = static_cast<std::byte*>(const_cast<void*>(base_of(addresses_[i], arguments))) + addresses_[i].offset;
  }
  bound_scratch_ = arguments.scratch;
  bound_outputs_.assign(arguments.outputs.begin(), arguments.outputs.end());
  for (auto& [position, seen] : moving_inputs_) seen = arguments.inputs[position];
}

}  // namespace fastlite::schedule
