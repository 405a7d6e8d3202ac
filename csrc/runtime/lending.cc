// Runs on memory that the caller holds.
#include "runtime/lending.h"

#include <algorithm>
#include <iterator>

#include "runtime/engine.h"

namespace fastlite::runtime {
namespace {

// Kernels read a little past a tensor's end, which is harmless within its last page.
bool has_slack(const std::byte* end) {
  constexpr uintptr_t kSmallestPage = 4096;
  return ((reinterpret_cast<uintptr_t>(end) - 1) % kSmallestPage) + kReadSlack < kSmallestPage;
}

// Null if kernels cannot work on that memory.
std::byte* lendable(const Tensor& tensor, std::byte* memory) {
  const bool aligned = reinterpret_cast<uintptr_t>(memory) % std::clamp(element_bits(tensor.type) / 8, 1, 8) == 0;
  return aligned && tensor.storage == Storage::kPersistent && has_slack(memory + tensor.bytes) ? memory : nullptr;
}

// The memory may hold any byte for a truth value, and kernels read only 0 and 1.
bool lend_input(const Subgraph& graph, const Feed& feed, std::span<std::byte*> loan) {
  const int position = graph.input_position(feed.index);
  const Tensor& input = graph.tensor(feed.index);
  if (position < 0 || input.type == DType::kBool || !is_viewable(input.type)) return false;
  loan[position] = lendable(input, feed.value->memory().data());
  return loan[position] != nullptr;
}

bool lend_output(const Subgraph& graph, int index, std::byte* memory, std::span<std::byte*> loan) {
  const std::vector<int>& outputs = graph.source().outputs;
  const auto position = static_cast<size_t>(std::ranges::find(outputs, index) - outputs.begin());
  if (position == outputs.size() || loan[position] != nullptr) return false;
  loan[position] = lendable(graph.tensor(index), memory);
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

std::shared_ptr<std::byte> lendable_memory(size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(Buffer::untouched(bytes + kAlignment));
  return {buffer, buffer->data() + (has_slack(buffer->data() + bytes) ? 0 : kAlignment)};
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
  invoke(graph, {sources, targets});
  last_invoke_.inputs_changed();
  for (const Feed& feed : copied) check_buffer_size(get(graph, feed.index), *feed.value, true);
  for (const Feed& feed : copied) {
    const Tensor& output = graph.tensor(feed.index);
    std::copy_n(output.data, output.bytes, feed.value->memory().data());
  }
}

}  // namespace fastlite::runtime
