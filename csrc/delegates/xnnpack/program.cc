#include "delegates/xnnpack/program.h"

#include <optional>

#include "base/interrupt.h"

namespace fastlite::xnnpack {
namespace {

// Below this much work, counted in elements touched, waking the other threads costs more than they save.
constexpr int64_t kParallelWork = 16384;
constexpr int64_t kMultiplyAddsPerElement = 16;

}  // namespace

Program::Program(const ir::Site& site, const ir::Partition& partition) : pool_(site.pool), subgraph_(site.graph.index) {
  for (const auto* tensors : {&partition.inputs, &partition.outputs}) {
    for (const int tensor : *tensors) {
      const int argument = static_cast<int>(blocks_.size());
      block_of_tensor_[tensor] = argument;
      blocks_.push_back({.argument = argument});
    }
  }
  bound_.resize(blocks_.size() + 1);
}

void Program::begin(const ir::Op& op, std::string name, std::vector<int> nodes) {
  const int64_t work = op.input().elements() + op.output().elements() + ir::multiply_adds(op) / kMultiplyAddsPerElement;
  groups_.push_back({std::move(name), std::move(nodes), work >= kParallelWork, {}});
}

Place Program::place(const ir::Tensor& tensor) {
  const auto [entry, added] = block_of_tensor_.try_emplace(tensor.index);
  if (added) entry->second = temporary(byte_size(tensor.type, tensor.shape)).block;
  return {entry->second};
}

Place Program::temporary(size_t bytes) {
  blocks_.emplace_back().life.bytes = bytes;
  return {static_cast<int>(blocks_.size()) - 1};
}

bool Program::alias(const ir::Tensor& source, const ir::Tensor& view) {
  const int block = place(source).block;
  const auto [entry, added] = block_of_tensor_.try_emplace(view.index, block);
  if (added) return true;
  // The view is an output of the partition, so the source is written there in the first place.
  if (blocks_[block].argument != kScratch) return false;
  blocks_[block].argument = blocks_[entry->second].argument;
  return true;
}

void Program::add_stage(Operator op, std::span<const Place> places, Setup setup) {
  for (const Place& place : places) {
    if (place.block < 0) continue;
    Block& block = blocks_[place.block];
    if (!block.used()) block.life.first = stage_count_;
    block.life.last = stage_count_;
  }
  ++stage_count_;
  groups_.back().stages.push_back({std::move(op), {places.begin(), places.end()}, std::move(setup)});
}

void Program::finish() {
  std::vector<Block*> placed;
  std::vector<Lifetime> lifetimes;
  for (Block& block : blocks_) {
    if (block.argument != kScratch || !block.used()) continue;
    placed.push_back(&block);
    lifetimes.push_back(block.life);
  }
  const ArenaLayout layout = plan_arena(lifetimes);
  for (size_t i = 0; i < placed.size(); ++i) placed[i]->offset = layout.offsets[i];
  scratch_bytes_ = layout.bytes;
  block_of_tensor_ = {};
}

// Operators remember their pointers, so they are set up again only when an address has changed.
void Program::bind(const ir::Arguments& arguments) {
  auto bound = bound_.begin();
  const auto note = [&](const void* address) { stale_ |= std::exchange(*bound++, address) != address; };
  for (const void* input : arguments.inputs) note(input);
  for (const void* output : arguments.outputs) note(output);
  note(arguments.scratch);
  if (!stale_) return;

  const auto resolve = [&](const Place& place) -> void* {
    if (place.block < 0) return nullptr;
    const Block& block = blocks_[place.block];
    if (block.argument == kScratch) return arguments.scratch + block.offset + place.offset;
    return static_cast<std::byte*>(const_cast<void*>(bound_[block.argument])) + place.offset;
  };
  for (const Group& group : groups_) {
    for (const Stage& stage : group.stages) {
      std::array<void*, kMostPointers> addresses{};
      for (size_t i = 0; i < stage.places.size(); ++i) addresses.at(i) = resolve(stage.places[i]);
      check(stage.setup(stage.op, addresses.data()));
    }
  }
  stale_ = false;
}

void Program::run(const ir::Arguments& arguments) {
  bind(arguments);
  for (const Group& group : groups_) {
    check_interrupt();
    std::optional<Profiler::Scope> scope;
    if (arguments.profiler != nullptr) scope.emplace(*arguments.profiler, group.name, kBackend, subgraph_, group.nodes);
    pthreadpool_t threads = group.parallel ? arguments.pool.handle() : nullptr;
    for (const Stage& stage : group.stages) check(xnn_run_operator(stage.op, threads));
  }
}

}  // namespace fastlite::xnnpack
