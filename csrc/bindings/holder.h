#pragma once

#include <memory>

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/call_lock.h"
#include "runtime/engine.h"

namespace fastlite::bindings {

using runtime::Engine;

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

// The calls that set, invoke and get in one step, in run.cc. `bound` is (interpreter, signature index, outputs), where
// the last is a dictionary of tensor indices, whose keys the result has.
py::object run(PyObject* interpreter, const Call& call);
py::object call_signature(PyObject* bound, const Call& call);

}  // namespace fastlite::bindings
