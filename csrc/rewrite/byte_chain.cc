#include "rewrite/byte_chain.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "base/error.h"

namespace fastlite::rewrite {
namespace {

constexpr size_t kLongestChain = 16;
constexpr int kByteValues = 256;

bool contains(const auto& range, const auto* item) { return std::ranges::find(range, item) != range.end(); }

bool is_function_of(const Stage& stage, const Tensors& known) {
  if (stage.as<ir::Unary>() == nullptr && stage.as<ir::Binary>() == nullptr) return false;
  return stage.output().shape == known[0]->shape && stage.output().quantization->scales.size() <= 1 &&
         std::ranges::all_of(stage.inputs, [&](const Tensor* input) {
           return input->constant ? input->elements() == 1 : contains(known, input);
         });
}

Stage* next_link(const Graph& graph, const Tensors& known, const std::vector<Stage*>& taken) {
  for (const Tensor* tensor : known) {
    if (graph.readers(*tensor).size() > kLongestChain) return nullptr;
    for (Stage* reader : graph.readers(*tensor)) {
      if (!contains(taken, reader) && is_function_of(*reader, known)) return reader;
    }
  }
  return nullptr;
}

// Runs the stages' own steps on every byte, so that the table rounds as they would.
steps::ByteTable tabulate(const Tensor& source, const std::vector<Stage*>& stages) {
  struct Column {
    Tensor tensor;
    Constant::Bytes values;
  };
  std::map<const Tensor*, Column> columns;
  const auto add_column = [&](const Tensor& original) {
    const Shape shape{kByteValues};
    Buffer values(byte_size(original.type, shape));
    std::byte* data = values.data();
    columns[&original] = {{-1, original.type, shape, original.quantization, nullptr},
                          Constant::share(std::move(values))};
    return data;
  };
  auto* every_byte = reinterpret_cast<uint8_t*>(add_column(source));
  std::iota(every_byte, every_byte + kByteValues, uint8_t{0});

  ThreadPool serial;
  void* result = nullptr;
  for (const Stage* stage : stages) {
    ir::Op op = stage->op();
    std::vector<const void*> inputs;
    for (const Tensor*& input : op.inputs) {
      if (input->constant) {
        Column& scalar = columns[input] = {*input, input->constant->bytes()};
        scalar.tensor.shape = {};
      }
      inputs.push_back(columns[input].values.get());
      input = &columns[input].tensor;
    }
    result = add_column(stage->output());
    op.outputs = {&columns[&stage->output()].tensor};
    const auto step = steps::compile(op, {.rounding = steps::Rounding::kXnnpack});
    const Buffer scratch(step->scratch_bytes());
    step->run({inputs, {&result, 1}, scratch.data(), serial});
  }
  steps::ByteTable table;
  std::memcpy(table.data(), result, table.size());
  return table;
}

}  // namespace

std::optional<ByteChain> find_byte_chain(const Graph& graph, const Tensor& source) {
  if (!is_8bit(source.type) || source.quantization->scales.size() > 1) return std::nullopt;
  ByteChain chain;
  Tensors known{&source};
  std::vector<Stage*> taken;
  while (Stage* link = taken.size() < kLongestChain ? next_link(graph, known, taken) : nullptr) {
    taken.push_back(link);
    const auto is_private = [&](const Tensor* tensor) { return graph.is_private_to(*tensor, taken); };
    if (is_8bit(link->output().type) && std::ranges::all_of(known, is_private)) chain = {taken, &link->output()};
    known.push_back(&link->output());
  }
  if (chain.stages.empty()) return std::nullopt;
  try {
    chain.table = tabulate(source, chain.stages);
  } catch (const Error&) {
    return std::nullopt;  // some byte is outside an operator's domain, and must raise only if it occurs
  }
  return chain;
}

}  // namespace fastlite::rewrite
