#include "runtime/engine.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/errors.h"

namespace fastlite::runtime {
namespace {

bool is_tiny(const Subgraph& graph, const Context& context) {
  constexpr int64_t kTinyElements = 8192;
  constexpr size_t kTinyTensors = 64;
  const Plan& plan = graph.plan();
  if (plan.dynamic || plan.tensors.size() > kTinyTensors) return false;
  // Only a loop or a plug-in can take long over little data.
  const auto may_wait = [](const model::Operator& op) { return op.is_custom; };
  if (std::ranges::any_of(graph.source().operators, may_wait) || context.subgraphs.size() > 1) return false;
  int64_t elements = 0;
  for (const Tensor& tensor : plan.tensors) elements += tensor.elements();
  return elements <= kTinyElements && context.settings.delegates.empty();
}

// Copying it in and out would be much of a call's time.
bool has_large_cache(const Subgraph& graph) {
  constexpr size_t kLargeBytes = size_t{1} << 20;
  size_t bytes = 0;
  for (const int input : graph.plan().updated_inputs) bytes += input >= 0 ? graph.tensor(input).bytes : 0;
  return bytes >= kLargeBytes && !graph.context().settings.preserve_all_tensors;
}

std::string summarize(const Subgraph& graph) {
  std::map<std::string_view, size_t> counts;
  for (const DelegateNode& node : graph.plan().delegate_nodes) counts[node.delegate] += node.partition.nodes.size();
  std::string summary = text("Subgraph ", graph.index(), " has ", graph.source().operators.size(), " nodes");
  for (const auto& [delegate, count] : counts) summary += text("; ", delegate, " runs ", count);
  return summary;
}

// With -1 for the sizes that the model leaves open.
std::string spell_signature(std::span<const int32_t> sizes) {
  std::string signature;
  for (const int32_t size : sizes) signature += text(signature.empty() ? "" : ", ", size);
  return text("[", signature, "]");
}

// Call in a handler. Says how the inputs differ from the file's, which is the likely cause of an error about shapes.
[[noreturn]] void rethrow_with_resizes(const Subgraph& graph, const Error& error) {
  std::string resizes;
  bool batch = false;
  for (const int index : graph.source().inputs) {
    const model::Tensor& stored = graph.source().tensors[index];
    const Shape& shape = graph.shape(index);
    if (shape == stored.shape) continue;
    const std::string signature =
        stored.shape_signature.empty() ? text(stored.shape) : spell_signature(stored.shape_signature);
    resizes += text("\nInput ", describe(graph.tensor(index)), " has shape ", signature,
                    " in the model, and was given ", shape, ".");
    batch |= shape.rank() > 0 && stored.shape.rank() > 0 && shape[0] != stored.shape[0];
  }
  if (resizes.empty()) throw;
  if (batch) resizes += "\nIf the model fixes its batch size, run_batch() runs any number of samples.";
  throw ResizeError(error.what() + resizes);
}

void check_strictly(const Tensor& tensor, const Shape& current, const Shape& shape) {
  std::span<const int32_t> allowed = tensor.source->shape_signature;
  if (allowed.empty()) allowed = {current.begin(), current.end()};
  if (fits(allowed, shape)) return;
  throw ResizeError(text("Cannot resize ", describe(tensor), " to ", shape, ": its shape signature is ",
                         spell_signature(allowed), ", and strict=True changes only the dimensions that are -1"));
}

// A missing batch axis would often broadcast into a wrong answer.
void check_rank(const Subgraph& graph, const Feed& feed) {
  const Tensor& input = graph.tensor(feed.index);
  if (feed.value->has_shape(input.shape)) return;
  const Shape given = feed.value->shape();
  const Shape& stored = input.source->shape;
  const bool unranked = stored.rank() == 0 && !input.source->has_rank;
  if (unranked || given.rank() == stored.rank() || given.rank() == graph.shape(feed.index).rank()) return;
  throw ResizeError(text("Got shape ", given, " but expected ", graph.shape(feed.index), " for ", describe(input),
                         given.rank() == stored.rank() + 1 ? "; run_batch() takes one more leading axis" : ""));
}

}  // namespace

bool fits(std::span<const int32_t> signature, const Shape& shape) {
  return std::ranges::equal(signature, shape, [](int32_t want, int32_t got) { return want == -1 || want == got; });
}

std::string describe(const Tensor& tensor) { return text("tensor ", tensor.index, " ('", tensor.source->name, "')"); }

Engine::Engine(std::shared_ptr<const model::Model> model, Settings settings, Host host)
    : host_(host), core_(std::move(model), std::move(settings)) {
  for (const model::Subgraph& graph : core_.model().subgraphs) {
    std::vector<Role>& roles = records_.emplace_back().roles;
    for (const model::Tensor& stored : graph.tensors) {
      has_variables_ |= stored.is_variable;
      roles.push_back(stored.is_variable ? Role::kVariable : Role::kIntermediate);
    }
    for (const int index : graph.outputs) roles[index] = std::max(roles[index], Role::kOutput);
    for (const int index : graph.inputs) roles[index] = Role::kInput;
  }
}

Subgraph& Engine::subgraph(int64_t index) {
  if (static_cast<uint64_t>(index) >= records_.size()) {
    reject("Invalid subgraph index ", index, ": the model has ", records_.size(), " subgraphs");
  }
  return *context().subgraphs[index];
}

Tensor& Engine::tensor(const Subgraph& graph, int64_t index) {
  std::vector<Tensor>& tensors = graph.plan().tensors;
  if (static_cast<uint64_t>(index) >= tensors.size()) {
    reject("Invalid tensor index ", index, ": subgraph ", graph.index(), " has ", tensors.size(), " tensors");
  }
  return tensors[index];
}

void Engine::add_delegate(const std::shared_ptr<ir::Delegate>& delegate) {
  protect_views(subgraph(), false, [&] { host_.run_long([&] { core_.add_delegate(delegate); }); });
  for (const auto& graph : context().subgraphs) {
    records_[graph->index()].logged = false;
    if (graph->allocated()) plan_changed(*graph);
  }
}

void Engine::resize(Subgraph& graph, int64_t index, const Shape& shape, bool strict) {
  try {
    const Tensor& resized = tensor(graph, index);
    if (strict) check_strictly(resized, graph.shape(resized.index), shape);
    // Programs resize outputs along with inputs. Their shapes follow from the inputs' anyway.
    if (role(graph, resized.index) != Role::kOutput) graph.resize_input(resized.index, shape);
  } catch (const Error& error) {
    throw ResizeError(error.what());
  }
}

void Engine::allocate(Subgraph& graph) {
  if (graph.allocated()) return;
  try {
    protect_views(graph, false, [&] { host_.run_long([&] { graph.allocate(); }); });
  } catch (const UnsupportedError&) {
    throw;
  } catch (const Error& error) {
    rethrow_with_resizes(graph, error);
  }
  plan_changed(graph);
}

void Engine::plan_changed(const Subgraph& graph) {
  Record& record = records_[graph.index()];
  record.invoked = false;
  record.intermediates.forget();
  record.has_large_cache = has_large_cache(graph);
  record.tiny = is_tiny(graph, core_.context());
  if (!std::exchange(record.logged, true)) host_.log(summarize(graph));
}

void Engine::invoke(Subgraph& graph) {
  FL_CHECK(graph.allocated(), "Invoke called on a model that is not ready: call allocate_tensors() first");
  if (!records_[graph.index()].lent.empty()) [[unlikely]] {
    for (const int index : graph.source().inputs) require_reclaimed(graph, index);
  }
  execute(graph, {});
}

void Engine::execute(Subgraph& graph, const Loan& loan) {
  Record& record = records_[graph.index()];
  record.invoked = false;
  record.intermediates.forget();
  if (!record.lent.empty()) [[unlikely]] {
    std::erase_if(record.lent, [&](const auto& entry) { return role(graph, entry.first) == Role::kOutput; });
  }
  last_graph_ = &graph;
  obstacle_ = has_variables_ ? kStateChanged : loan.inputs.empty() ? "" : "the last call read its inputs in place";
  state_version_ = state_version(context());
  if (!views_.empty()) {
    views_.copy_inputs(graph, graph.index() == 0 && obstacle_.empty() && !context().settings.preserve_all_tensors);
  }
  const auto work = [&] { core_.invoke(graph.index(), loan); };
  try {
    if (record.tiny) {
      work();
    } else if (graph.plan().dynamic) {
      protect_views(graph, true, [&] { host_.run_long(work); });
    } else {
      host_.run_long(work);
    }
  } catch (const ShapeError& error) {
    rethrow_with_resizes(graph, error);
  }
  record.invoked = true;
  if (record.intermediates.in_use() && obstacle(graph).empty()) [[unlikely]] {
    record.intermediates.remember(graph);
    const auto is_recovered = [&](int index) {
      return !owns_memory(graph.tensor(index)) && record.intermediates.find(index) != nullptr;
    };
    if (graph.index() == 0 && views_.any_held(is_recovered)) compute_intermediates(graph);
  }
}

void Engine::reshape(Subgraph& graph, std::span<const Feed> feeds, Variables variables, FunctionRef<void()> check) {
  const bool was_allocated = graph.allocated();
  const Plan* const old_plan = &graph.plan();
  old_shapes_.clear();
  for (const int index : graph.source().inputs) old_shapes_.push_back(graph.shape(index));
  const auto end_keeping = [](Context* kept) { kept->keeps_variables = false; };
  const std::unique_ptr<Context, decltype(end_keeping)> keeping(&context(), end_keeping);
  keeping->keeps_variables = variables == Variables::kKeep;
  try {
    for (const Feed& feed : feeds) resize(graph, feed.index, feed.value->shape(), false);
    allocate(graph);
    check();
  } catch (const std::exception&) {
    for (size_t i = 0; i < old_shapes_.size(); ++i) graph.resize_input(graph.source().inputs[i], old_shapes_[i]);
    if (was_allocated && &graph.plan() == old_plan) graph.cancel_resize();
    if (was_allocated) allocate(graph);
    throw;
  }
}

void Engine::fit(Subgraph& graph, std::span<const Feed> feeds, Variables variables) {
  bool unchanged = graph.allocated();
  for (const Feed& feed : feeds) {
    const Tensor& input = graph.tensor(feed.index);
    check_type(input, *feed.value);
    unchanged = unchanged && feed.value->has_shape(input.shape);
  }
  if (!unchanged) reshape(graph, feeds, variables, [] {});
}

Engine::Blocks Engine::call(Subgraph& graph, std::span<const Feed> feeds) {
  fit(graph, feeds, Variables::kReset);
  if (records_[graph.index()].has_large_cache && (graph.index() != 0 || !views_.any_held([](int) { return true; }))) {
    return call_in_place(graph, feeds);
  }
  for (const Feed& feed : feeds) set(graph, feed.index, *feed.value);
  invoke(graph);
  return {};
}

void Engine::run(std::span<const Feed> feeds) {
  Subgraph& graph = subgraph();
  for (const Feed& feed : feeds) check_rank(graph, feed);
  fit(graph, feeds, Variables::kKeep);
  for (const Feed& feed : feeds) set(graph, feed.index, *feed.value);
  invoke(graph);
}

}  // namespace fastlite::runtime
