#include "core/allocator.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/errors.h"

namespace fastlite {
namespace {

// Dynamic tensors have memory of their own, which the schedule knows nothing of. Returns which tensors are written.
std::vector<bool> classify_arguments(Plan& plan, std::vector<schedule::Call>& calls) {
  std::vector<bool> written(plan.tensors.size());
  for (schedule::Call& call : calls) {
    for (const ir::Tensor* output : call.outputs) {
      written[output->index] = true;
      Storage& storage = plan.tensors[output->index].storage;
      if (storage == Storage::kNone) storage = Storage::kArena;
    }
    for (ir::Tensors* tensors : {&call.inputs, &call.outputs}) {
      for (const ir::Tensor*& tensor : *tensors) {
        if (tensor != nullptr && plan.tensors[tensor->index].storage == Storage::kDynamic) tensor = nullptr;
      }
    }
  }
  return written;
}

// By output position. An input that is also an output must keep its value.
std::vector<int> updated_inputs(const Plan& plan) {
  const model::Subgraph& source = plan.graph.source();
  std::vector<int> updated(plan.tensors.size(), -1);
  for (size_t output = 0; output < plan.written.size(); ++output) {
    const std::optional<size_t> input = plan.schedule->updated_input(output);
    if (input && std::ranges::count(source.outputs, plan.read[*input]->index) == 0) {
      updated[plan.written[output]->index] = plan.read[*input]->index;
    }
  }
  std::vector<int> by_position;
  by_position.reserve(source.outputs.size());
  for (const int output : source.outputs) by_position.push_back(updated[output]);
  return by_position;
}

}  // namespace

void assign_memory(Plan& plan, std::vector<schedule::Call> calls, std::vector<int> nodes,
                   std::vector<Resident> residents) {
  const std::vector<bool> written = classify_arguments(plan, calls);
  std::vector<bool> resides(plan.tensors.size());
  std::erase_if(residents, [&](const Resident& resident) {
    const Tensor& tensor = plan.tensors[resident.tensor];
    if (tensor.storage != Storage::kArena || tensor.bytes == 0 || resides[tensor.index]) return true;
    resides[tensor.index] = true;
    return false;
  });
  for (const Resident& resident : residents) plan.written.push_back(&plan.tensors[resident.tensor]);
  for (Tensor& tensor : plan.tensors) {
    if (tensor.storage == Storage::kPersistent) {
      plan.persistent.push_back(tensor.index);
      (written[tensor.index] ? plan.written : plan.read).push_back(&tensor);
    } else if (tensor.storage == Storage::kDynamic) {
      plan.dynamic = true;
      tensor.resize(tensor.shape);
    }
  }
  for (const int output : plan.graph.source().outputs) plan.tensors[output].pin();

  const auto explain = [&plan, nodes = std::move(nodes)](size_t call, auto /*covered*/) {
    rethrow_at(plan, nodes[call]);
  };
  schedule::Schedule::Layout layout;
  plan.schedule = std::make_unique<schedule::Schedule>(
      ir::Tensors(plan.read.begin(), plan.read.end()), ir::Tensors(plan.written.begin(), plan.written.end()),
      std::move(calls), schedule::Options{plan.graph.index, explain, 0, plan.dynamic}, &layout);
  plan.arguments.resize(plan.read.size() + plan.written.size());
  plan.updated_inputs = updated_inputs(plan);
  plan.arena_offsets.assign(plan.tensors.size(), -1);
  for (const auto& [tensor, offset] : layout.offsets) plan.arena_offsets[tensor->index] = static_cast<int64_t>(offset);

  for (size_t i = 0; i < residents.size(); ++i) {
    Tensor& tensor = plan.tensors[residents[i].tensor];
    if (layout.first_writes[i] >= residents[i].earliest_write) {
      plan.residents.emplace_back(&tensor, residents[i].variable);
    } else {
      tensor.owner = std::make_shared<Buffer>(tensor.bytes);
      tensor.data = tensor.owner->data();
    }
  }
}

}  // namespace fastlite
