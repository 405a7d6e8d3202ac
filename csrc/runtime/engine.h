#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/interpreter.h"
#include "runtime/last_invoke.h"
#include "runtime/value.h"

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
  Engine(std::shared_ptr<const model::Model> model, Settings settings, Host host);

  Context& context() { return core_.context(); }
  const model::Model& model() const { return core_.model(); }
  Subgraph& subgraph(int64_t index = 0);
  static Tensor& tensor(const Subgraph& graph, int64_t index);

  void add_delegate(const std::shared_ptr<ir::Delegate>& delegate);
  void resize(Subgraph& graph, int64_t index, const Shape& shape, bool strict);
  void allocate(Subgraph& graph);
  void invoke(Subgraph& graph, const Loan& loan = {});
  // Resizes and allocates as the values need, sets them, and invokes. If the model refuses the shapes, it keeps its old
  // ones. `run` is for the main subgraph; it changes no rank, and keeps the variable tensors that keep their shapes.
  void call(Subgraph& graph, std::span<const Feed> feeds);
  void run(std::span<const Feed> feeds);

  // In lending.cc. The values are the tensors' memory, and may overlap. One that does not suit changes nothing.
  void run_on_buffers(Subgraph& graph, std::span<const Feed> inputs, std::span<const Feed> outputs);

  // In tensor_access.cc.
  void set(Subgraph& graph, int64_t index, const Value& value);
  // The tensor, once it has its true value in memory or as a constant.
  const Tensor& get(Subgraph& graph, int64_t index);
  // The same for an array over the memory, which must hold `watch`.
  const Tensor& view(int64_t index, std::shared_ptr<const void>& watch);

  // In state.cc. Setting is all or nothing.
  std::map<std::string, Tensor*> state();
  void set_state(const std::map<std::string, const Value*>& values);
  void reset_state(bool only_variable_tensors);

 private:
  enum class Role : uint8_t { kIntermediate, kOutput, kVariable, kInput };

  enum class Variables : uint8_t { kReset, kKeep };

  struct Record {
    std::vector<Role> roles;  // by tensor
    bool invoked = false;     // under the present plan
    bool tiny = false;        // letting other threads run would cost as much as running it
    bool logged = false;
    int recoveries = 0;
  };

  Role role(const Subgraph& graph, int index) const { return records_[graph.index()].roles[index]; }
  // Allocates for the values' shapes, and returns to the old ones if that or `check` throws.
  void reshape(Subgraph& graph, std::span<const Feed> feeds, Variables variables, FunctionRef<void()> check);
  void fit(Subgraph& graph, std::span<const Feed> feeds, Variables variables);
  void plan_changed(const Subgraph& graph);
  static void check_type(const Tensor& tensor, const Value& value);
  static void check_shape(const Tensor& tensor, const Shape& shape, const Value& value);
  void recover(Subgraph& graph, int index);

  Host host_;
  Interpreter core_;
  LastInvoke last_invoke_;
  std::vector<Record> records_;  // by subgraph
};

// Whether a shape signature, with -1 for each open size, allows the shape.
bool fits(std::span<const int32_t> signature, const Shape& shape);
// For messages: "tensor 3 ('logits')".
std::string describe(const Tensor& tensor);

}  // namespace fastlite::runtime
