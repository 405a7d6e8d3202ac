#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bindings/arrays.h"
#include "bindings/call_lock.h"
#include "bindings/last_invoke.h"
#include "core/interpreter.h"

namespace fastlite::bindings {

// The C++ half of a Python interpreter: the core, behind the API's checks. Its methods are called with the GIL.
class Engine {
 public:
  struct Feed {
    int index = 0;
    Array value;
  };

  Engine(std::shared_ptr<const model::Model> model, Settings settings);

  Interpreter& core() { return core_; }
  // Both throw ValueError for an index that the model lacks.
  Subgraph& subgraph(int64_t index = 0);
  static Tensor& tensor(const Subgraph& graph, int64_t index);

  void add_delegate(const std::shared_ptr<ir::Delegate>& delegate);
  void resize(Subgraph& graph, int64_t index, const Shape& shape, bool strict);
  void allocate(Subgraph& graph);
  void invoke(Subgraph& graph);
  // Resizes and allocates as the values need, and sets them. If the model refuses the shapes, it keeps its old ones.
  void feed(Subgraph& graph, std::span<const Feed> feeds);
  void state_changed() { last_invoke_.state_changed(); }

  // In tensor_access.cc.
  void set(Subgraph& graph, int64_t index, const Array& value);
  py::object get(Subgraph& graph, int64_t index);
  py::object view(int64_t index);

 private:
  enum class Role : uint8_t { kIntermediate, kOutput, kVariable, kInput };

  struct Record {
    std::vector<Role> roles;  // by tensor
    bool invoked = false;     // under the present plan
    bool tiny = false;        // releasing the GIL would cost as much as running it
    bool logged = false;
    int recoveries = 0;
  };

  Role role(const Subgraph& graph, int index) const { return records_[graph.index()].roles[index]; }
  void plan_changed(const Subgraph& graph);
  static void check_type(const Tensor& tensor, const Array& value);
  // The tensor, once it has its true value in memory or as a constant.
  const Tensor& readable(Subgraph& graph, int64_t index);
  void recover(Subgraph& graph, int index);

  Interpreter core_;
  LastInvoke last_invoke_;
  std::vector<Record> records_;  // by subgraph
};

// For messages: "tensor 3 ('logits')".
std::string describe(const Tensor& tensor);

// What a Python interpreter holds.
struct Holder {
  std::shared_ptr<CallLock> lock = std::make_shared<CallLock>();
  std::unique_ptr<Engine> engine;  // null before __init__ and after close
};

struct InterpreterObject {
  PyObject base;
  Holder holder;
};

inline Holder& holder_unchecked(PyObject* interpreter) {
  return reinterpret_cast<InterpreterObject*>(interpreter)->holder;
}
// Throws TypeError unless it is an interpreter.
Holder& holder_of(py::handle interpreter);

// The use of a Python interpreter's engine for one call. It waits for other threads, and throws if it is closed.
class Access {
 public:
  explicit Access(py::handle interpreter) : Access(holder_of(interpreter)) {}
  explicit Access(Holder& holder) : holder_(holder) {
    holder.lock->lock();
    if (!holder.engine) [[unlikely]] {
      holder.lock->unlock();
      reject("The interpreter is closed, or was never initialized");
    }
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access() { holder_.lock->unlock(); }

  Engine& operator*() const { return *holder_.engine; }
  Engine* operator->() const { return holder_.engine.get(); }

 private:
  Holder& holder_;
};

}  // namespace fastlite::bindings
