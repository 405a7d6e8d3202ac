#include "delegates/fused/task.h"

#include <utility>

#include "compute/simd/cpu.h"
#include "delegates/fused/fused_delegate.h"
#include "schedule/schedule.h"

namespace fastlite::fused {

std::vector<Task> compile_stages(Graph& graph, const steps::Setup& setup) {
  std::vector<Task> tasks;
  for (const rewrite::Stage* stage : graph.sorted()) {
    tasks.push_back({stage->name, nodes_of(*stage), stage->inputs, stage->outputs, compile(*stage, setup)});
    if (const ir::Op* op = stage->lowered()) tasks.back().copy = schedule::describe_copy(*op);
  }
  return tasks;
}

std::unique_ptr<ir::Executable> schedule_tasks(const Graph& graph, std::vector<Task> tasks, int threads) {
  std::vector<schedule::Call> calls;
  calls.reserve(tasks.size());
  for (auto& [name, nodes, inputs, outputs, step, copy] : tasks) {
    calls.push_back({std::move(inputs), std::move(outputs), std::move(step), std::move(copy), std::move(name),
                     std::string(kFusedDelegateName), std::move(nodes)});
  }
  schedule::Options options = schedule::partition_options(graph.source());
  // Threads divide a tensor in proportion, so memory that always holds one size stays with one core.
  if (threads > 1) options.exclusive_bytes = threads * compute::cpu().l2_bytes;
  return std::make_unique<schedule::Schedule>(graph.inputs(), graph.outputs(), std::move(calls), std::move(options));
}

}  // namespace fastlite::fused
