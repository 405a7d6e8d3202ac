// Runs on memory that the caller holds.
#include <algorithm>
#include <iterator>

#include "runtime/engine.h"

namespace fastlite::runtime {
namespace {

// Smaller tensors are cheaper to copy than to keep track of.
constexpr size_t kSmallestLent = 16 << 10;

// The memory may hold any byte for a truth value, and kernels read only 0 and 1.
bool lend_input(const Subgraph& graph, const Feed& feed, std::span<std::byte*> loan) {
  const int position = graph.input_position(feed.index);
  const Tensor& input = graph.tensor(feed.index);
  if (position < 0 || input.type == DType::kBool || !is_viewable(input.type)) return false;
  std::byte* const memory = feed.value->memory().data();
  loan[position] = is_lendable(input, memory) ? memory : nullptr;
  return loan[position] != nullptr;
}

bool lend_output(const Subgraph& graph, int index, std::byte* memory, std::span<std::byte*> loan) {
  const std::vector<int>& outputs = graph.source().outputs;
  const auto position = static_cast<size_t>(std::ranges::find(outputs, index) - outputs.begin());
  if (position == outputs.size() || loan[position] != nullptr) return false;
  loan[position] = is_lendable(graph.tensor(index), memory) ? memory : nullptr;
  return loan[position] != nullptr;
}

void check_buffer_type(const Tensor& tensor, const Value& buffer) {
  if (buffer.holds(tensor.type) && tensor.type != DType::kString) return;
  reject("The buffer for ", describe(tensor), " has type ", buffer.type_name(), ", but the tensor has ", tensor.type);
}

void check_buffer_size(const Tensor& tensor, const Value& buffer, bool may_be_larger) {
  const size_t given = buffer.memory().size();
  if (given == tensor.bytes || (may_be_larger && given > tensor.bytes)) return;
  reject("The buffer for ", describe(tensor), " has ", given, " bytes, but shape ", tensor.shape, " needs ",
         tensor.bytes, " bytes");
}

// Whether the buffer has another shape, and one that the model leaves open to the input.
bool asks_for_resize(const Subgraph& graph, const Feed& feed) {
  const Tensor& input = graph.tensor(feed.index);
  return !feed.value->has_shape(graph.shape(feed.index)) && is_viewable(input.type) &&
         !input.source->shape_signature.empty() && fits(input.source->shape_signature, feed.value->shape());
}

}  // namespace

Engine::Blocks Engine::call_in_place(Subgraph& graph, std::span<const Feed> feeds) {
  // Letting go of the last call's arrays is what frees blocks for this one.
  for (Record& each : records_) {
    for (auto& entry : each.lent) entry.second.memory = nullptr;
  }
  std::map<int, Lent> lent;
  std::vector<std::byte*> sources(graph.source().inputs.size());
  for (const Feed& feed : feeds) {
    const Tensor& input = graph.tensor(feed.index);
    if (input.bytes < kSmallestLent || !lend_input(graph, feed, sources)) {
      set(graph, feed.index, *feed.value);
    } else {
      lent[feed.index] = {input.shape, feed.value->share()};
      records_[graph.index()].lent[feed.index] = {input.shape, nullptr};
    }
  }
  Blocks blocks;
  std::vector<std::byte*> targets(graph.source().outputs.size());
  for (const int index : graph.source().outputs) {
    const Tensor& output = graph.tensor(index);
    if (role(graph, index) != Role::kOutput || output.storage != Storage::kPersistent || !is_viewable(output.type) ||
        output.bytes < kSmallestLent || blocks.contains(index)) {
      continue;
    }
    const Block& block = blocks[index] = pool_.take(output.bytes);
    lend_output(graph, index, block.get(), targets);
    lent[index] = {output.shape, block};
  }
  pool_.trim(3 * blocks.size());
  execute(graph, {sources, targets});
  for (auto& [index, tensor] : lent) records_[graph.index()].lent[index] = std::move(tensor);
  return blocks;
}

bool Engine::reclaim(Subgraph& graph, int index) {
  std::map<int, Lent>& lent = records_[graph.index()].lent;
  const auto found = lent.find(index);
  if (found == lent.end()) return true;
  if (const Tensor& own = graph.tensor(index); own.shape == found->second.shape) {
    if (!found->second.memory) return false;
    std::copy_n(found->second.memory.get(), own.bytes, own.data);
  }
  lent.erase(found);
  return true;
}

void Engine::run_on_buffers(Subgraph& graph, std::span<const Feed> inputs, std::span<const Feed> outputs) {
  for (const Feed& input : inputs) check_buffer_type(tensor(graph, input.index), *input.value);
  for (const Feed& output : outputs) {
    const Tensor& result = tensor(graph, output.index);
    check_buffer_type(result, *output.value);
    if (!output.value->is_writable()) reject("The buffer for ", describe(result), " is read-only");
  }
  const auto is_dynamic = [&](const Feed& feed) { return graph.tensor(feed.index).storage == Storage::kDynamic; };
  const auto check_sizes = [&] {
    for (const Feed& input : inputs) check_buffer_size(graph.tensor(input.index), *input.value, false);
    for (const Feed& output : outputs) {
      const Tensor& result = graph.tensor(output.index);
      if (is_dynamic(output)) continue;
      check_buffer_size(result, *output.value, std::ranges::count(result.source->shape_signature, -1) > 0);
    }
  };
  std::vector<Feed> resized;
  std::ranges::copy_if(inputs, std::back_inserter(resized), [&](const Feed& x) { return asks_for_resize(graph, x); });
  if (resized.empty()) {
    allocate(graph);
    check_sizes();
  } else {
    reshape(graph, resized, Variables::kKeep, check_sizes);
  }

  std::vector<std::byte*> sources(graph.source().inputs.size());
  std::vector<std::byte*> targets(graph.source().outputs.size());
  for (const Feed& feed : inputs) {
    if (lend_input(graph, feed, sources)) continue;
    Tensor& input = graph.tensor(feed.index);
    if (!input.owner) reject("The signature's input ", describe(input), " is not an input of its subgraph");
    if (is_viewable(input.type)) {
      feed.value->copy_to(input);
    } else {
      std::ranges::copy(feed.value->memory(), input.data);
    }
  }
  // No buffer is written while another may yet turn out too small.
  const bool sizes_known = std::ranges::none_of(outputs, is_dynamic);
  std::vector<Feed> copied;
  for (const Feed& feed : outputs) {
    if (!sizes_known || !lend_output(graph, feed.index, feed.value->memory().data(), targets)) copied.push_back(feed);
  }
  execute(graph, {sources, targets});
  for (const Feed& feed : copied) check_buffer_size(get(graph, feed.index), *feed.value, true);
  for (const Feed& feed : copied) {
    const Tensor& output = graph.tensor(feed.index);
    std::copy_n(output.data, output.bytes, feed.value->memory().data());
  }
}

}  // namespace fastlite::runtime
