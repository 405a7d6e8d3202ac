#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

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

// The arrays of one call. It stays off the heap for the usual few.
class Feeds {
 public:
  explicit Feeds(size_t count)
      : many_arrays_(count > kFew ? count : 0),
        many_(many_arrays_.size()),
        arrays_(count > kFew ? many_arrays_.data() : few_arrays_.data()),
        all_(count > kFew ? many_.data() : few_.data(), count) {}

  void set(size_t position, int tensor, py::handle value) {
    all_[position] = {tensor, &(arrays_[position] = Array(value))};
  }
  std::span<const runtime::Feed> all() const { return all_; }

 private:
  static constexpr size_t kFew = 4;
  std::array<Array, kFew> few_arrays_;
  std::array<runtime::Feed, kFew> few_;
  std::vector<Array> many_arrays_;
  std::vector<runtime::Feed> many_;
  Array* arrays_;
  std::span<runtime::Feed> all_;
};

// The calls that set, invoke and get in one step, in run.cc. `bound` is (interpreter, signature index, outputs), where
// the last is a dictionary of tensor indices, whose keys the result has.
py::object run(PyObject* interpreter, const Call& call);
py::object call_signature(PyObject* bound, const Call& call);

}  // namespace fastlite::bindings
