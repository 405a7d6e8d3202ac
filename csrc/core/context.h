#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/profiler.h"
#include "base/thread_pool.h"
#include "core/registry.h"
#include "core/state.h"
#include "ir/delegate.h"
#include "model/model.h"

namespace fastlite {

class Subgraph;

using Delegates = std::vector<std::shared_ptr<ir::Delegate>>;

struct Settings {
  int threads = 1;
  Delegates delegates;          // the user's, which go first
  Delegates default_delegates;  // applied from the first allocation
  bool preserve_all_tensors = false;
  bool keep_node_order = false;  // partitions are runs of consecutive nodes
  bool single_node_partitions = false;
  std::map<std::string, Registration, std::less<>> custom_kernels;  // by name; they go ahead of the registry's

  // Whether the user's code may run.
  bool has_plugins() const;
};

// What one interpreter's subgraphs and kernels share.
struct Context {
  Context(std::shared_ptr<const model::Model> loaded, Settings chosen);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Throws for an index that the model lacks.
  Subgraph& subgraph(int64_t index);
  // Null for an operator that has no kernel.
  const Registration* find_kernel(const model::Operator& op) const;

  std::shared_ptr<const model::Model> model;
  Settings settings;
  ThreadPool pool;
  State state;
  Profiler* profiler = nullptr;
  bool keeps_variables = false;  // an allocation then resets only those that change shape
  int entry = 0;                 // the subgraph that the user invoked
  int nesting = 0;               // subgraphs being allocated or invoked
  std::vector<Buffer> arenas;    // for each depth of nesting
  std::vector<std::unique_ptr<Subgraph>> subgraphs;
};

}  // namespace fastlite
