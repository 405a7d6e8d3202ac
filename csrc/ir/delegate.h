#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "ir/executable.h"
#include "ir/graph.h"

namespace fastlite::ir {

// What a delegate is given of the subgraph that it works on.
struct Site {
  const Graph& graph;
  ThreadPool& pool;
  // The delegate's to use: it lasts through resizes, and is destroyed after the executables and before the delegate.
  std::shared_ptr<void>& state;
};

// Runs parts of a graph in place of the builtin kernels. One delegate may serve many interpreters and threads at once.
// It is asked again for each new set of input shapes.
class Delegate {
 public:
  virtual ~Delegate() = default;
  virtual std::string name() const = 0;
  // Whether it runs the user's code, which may have effects and so is never asked to repeat its work.
  virtual bool is_plugin() const { return false; }

  // For each candidate node, why it is declined, or an empty string to claim it. Candidates have known shapes, and are
  // neither folded nor taken by an earlier delegate.
  virtual std::vector<std::string> claim(const Site& site, std::span<const int> candidates) = 0;

  // The result's arguments follow `partition.inputs` and `partition.outputs`. On an Error the nodes pass to the next
  // delegate; any other exception reaches the caller.
  virtual std::unique_ptr<Executable> compile(const Site& site, const Partition& partition) = 0;

  // The output shapes of an operator that has no kernel. If no delegate knows them, the stored ones stand.
  virtual std::optional<std::vector<Shape>> infer(const Site& /*site*/, int /*node*/) { return std::nullopt; }
};

}  // namespace fastlite::ir
