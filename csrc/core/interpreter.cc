#include "core/interpreter.h"

#include <optional>
#include <utility>

#include "base/denormals.h"

namespace fastlite {

Interpreter::Interpreter(std::shared_ptr<const model::Model> model, Settings settings)
    : context_(std::move(model), std::move(settings)) {
  const auto is_supplied = [this](std::string_view name) { return context_.settings.custom_kernels.contains(name); };
  for (const Translator translate : translators()) context_.model = translate(context_.model, is_supplied);
  for (int index = 0; index < std::ssize(context_.model->subgraphs); ++index) {
    context_.subgraphs.push_back(std::make_unique<Subgraph>(context_, index));
  }
  if (!context_.settings.delegates.empty()) replan();
}

// Callers usually come before the subgraphs that they call, and must see them planned.
void Interpreter::replan() {
  for (size_t index = context_.subgraphs.size(); index-- > 0;) context_.subgraphs[index]->replan();
}

void Interpreter::add_delegate(std::shared_ptr<ir::Delegate> delegate) {
  Delegates& delegates = context_.settings.delegates;
  delegates.push_back(delegate);
  try {
    replan();
  } catch (...) {
    delegates.pop_back();
    refused_delegates_.push_back(std::move(delegate));
    replan();
    throw;
  }
}

void Interpreter::invoke(int subgraph_index, const Loan& loan) {
  // Without delegates the interpreter is a reference, which keeps denormals however slow they are.
  std::optional<FlushDenormals> flush;
  if (!context_.settings.delegates.empty() || !context_.settings.default_delegates.empty()) flush.emplace();
  context_.entry = subgraph_index;
  context_.pool.with_threads_ready([&] { subgraph(subgraph_index).invoke(loan); });
}

}  // namespace fastlite
