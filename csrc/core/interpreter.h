#pragma once

#include <memory>

#include "core/context.h"
#include "core/subgraph.h"

namespace fastlite {

// A model with its memory, state and threads. It is for one thread at a time.
class Interpreter {
 public:
  Interpreter(std::shared_ptr<const model::Model> model, Settings settings);

  Context& context() { return context_; }
  const model::Model& model() const { return *context_.model; }
  Subgraph& subgraph(int64_t index = 0) { return context_.subgraph(index); }

  // Puts a delegate after the user's others and ahead of the default ones, before or after allocation. If that throws,
  // the interpreter stays as it was.
  void add_delegate(std::shared_ptr<ir::Delegate> delegate);
  void invoke(int subgraph_index = 0, const Loan& loan = {});

 private:
  void replan();

  Delegates refused_delegates_;  // they must outlive the state that they left in the subgraphs
  Context context_;
};

}  // namespace fastlite
