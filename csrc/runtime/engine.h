#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/interpreter.h"
#include "runtime/intermediates.h"
#include "runtime/lendable.h"
#include "runtime/value.h"
#include "runtime/views.h"

namespace fastlite::runtime {

// The model cannot take a shape.
class ResizeError : public Error {
 public:
  using Error::Error;
};

// What the engine needs from the program around it.
struct Host {
  void (*run_long)(FunctionRef<void()> work);  // so that the program's other threads run meanwhile
  void (*log)(const std::string& message);
};

struct Feed {
  int index = 0;
  const Value* value = nullptr;
};

// The behaviour of an interpreter: the core, behind the API's checks. Bad indices and values throw ValueError.
class Engine {
 public:
  using Blocks = std::map<int, Block>;  // by tensor

  Engine(std::shared_ptr<const model::Model> model, Settings settings, Host host);

  Context& context() { return core_.context(); }
  const model::Model& model() const { return core_.model(); }
  Subgraph& subgraph(int64_t index = 0);
  static Tensor& tensor(const Subgraph& graph, int64_t index);

  void add_delegate(const std::shared_ptr<ir::Delegate>& delegate);
  void resize(Subgraph& graph, int64_t index, const Shape& shape, bool strict);
  void allocate(Subgraph& graph);
  void invoke(Subgraph& graph);
  // Resizes and allocates as the values need, sets them, and invokes. If the model refuses the shapes, it keeps its old
  // ones. Where it updates a large cache, the values are read in place, and the large outputs are the caller's to keep.
  Blocks call(Subgraph& graph, std::span<const Feed> feeds);
  // The same for the main subgraph, on copies. It changes no rank, and keeps the variables that keep their shapes.
  void run(std::span<const Feed> feeds);

  // In lending.cc. The values are the tensors' memory, and may overlap. One that does not suit changes nothing.
  void run_on_buffers(Subgraph& graph, std::span<const Feed> inputs, std::span<const Feed> outputs);
  // Gives a tensor that a call left in its caller's memory that value. False if a later call has let go of it.
  bool reclaim(Subgraph& graph, int index);

  // In tensor_access.cc.
  void set(Subgraph& graph, int64_t index, const Value& value);
  // The tensor, once it has its true value in memory or as a constant.
  const Tensor& get(Subgraph& graph, int64_t index);
  // The same in the main subgraph, with its view, which is null for a constant or a tensor without memory.
  std::pair<const Tensor&, View*> view(int64_t index);

  // In state.cc. Setting is all or nothing.
  std::map<std::string, Tensor*> state();
  void set_state(const std::map<std::string, const Value*>& values);
  void reset_state(bool only_variable_tensors);

 private:
  enum class Role : uint8_t { kIntermediate, kOutput, kVariable, kInput };

  enum class Variables : uint8_t { kReset, kKeep };

  struct Lent {
    Shape shape;
    std::shared_ptr<const std::byte> memory;
  };

  struct Record {
    std::vector<Role> roles;  // by tensor
    bool invoked = false;     // under the present plan
    bool tiny = false;        // letting other threads run would cost as much as running it
    bool has_large_cache = false;
    bool logged = false;
    std::map<int, Lent> lent;  // the tensors whose values are not in their own memory
    Intermediates intermediates;
  };

  static constexpr std::string_view kInputsChanged = "the inputs have changed since the last invoke()";
  static constexpr std::string_view kStateChanged = "the model's state has changed since invoke() began";

  Role role(const Subgraph& graph, int index) const { return records_[graph.index()].roles[index]; }
  // Allocates for the values' shapes, and returns to the old ones if that or `check` throws.
  void reshape(Subgraph& graph, std::span<const Feed> feeds, Variables variables, FunctionRef<void()> check);
  void fit(Subgraph& graph, std::span<const Feed> feeds, Variables variables);
  void plan_changed(const Subgraph& graph);
  void execute(Subgraph& graph, const Loan& loan);
  Blocks call_in_place(Subgraph& graph, std::span<const Feed> feeds);

  static void check_type(const Tensor& tensor, const Value& value);
  static void check_shape(const Tensor& tensor, const Shape& shape, const Value& value);
  void require_reclaimed(Subgraph& graph, int index);
  // As `Views::protect`, for a change to that subgraph.
  void protect_views(const Subgraph& graph, bool only_dynamic, FunctionRef<void()> change);
  // Why invoking again might not repeat the subgraph's last invoke; empty if it would.
  std::string_view obstacle(const Subgraph& graph);
  const Tensor& recover(Subgraph& graph, int index);
  void compute_intermediates(const Subgraph& graph);

  Host host_;
  Interpreter core_;
  std::vector<Record> records_;  // by subgraph
  Views views_;
  BlockPool pool_;
  std::vector<Shape> old_shapes_;  // kept between calls of `reshape`, which then allocate nothing
  bool has_variables_ = false;

  // Of the last invoke.
  const Subgraph* last_graph_ = nullptr;
  std::string_view obstacle_;
  uint64_t state_version_ = 0;
};

// Whether a shape signature, with -1 for each open size, allows the shape.
bool fits(std::span<const int32_t> signature, const Shape& shape);
// For messages: "tensor 3 ('logits')".
std::string describe(const Tensor& tensor);

}  // namespace fastlite::runtime
