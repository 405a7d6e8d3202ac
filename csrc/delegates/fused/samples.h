#pragma once

#include <memory>

#include "base/function_ref.h"
#include "ir/executable.h"
#include "ir/graph.h"

namespace fastlite::fused {

using PartitionCompiler = FunctionRef<std::unique_ptr<ir::Executable>(const ir::Graph&, int threads)>;

// Runs a batch of large, independent samples one at a time, so that it needs no more cache or memory than one sample
// does, and threads need not meet. Null for any other partition.
std::unique_ptr<ir::Executable> compile_by_samples(const ir::Graph& graph, const ir::Partition& partition, int threads,
                                                   PartitionCompiler compile);

}  // namespace fastlite::fused
