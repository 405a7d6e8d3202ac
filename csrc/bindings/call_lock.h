#pragma once

#include <Python.h>

#include <memory>
#include <vector>

namespace fastlite::bindings {

// Lets one thread at a time use an interpreter, in order of arrival. The GIL guards its fields, so taking a free lock
// costs no atomic operation.
class CallLock : public std::enable_shared_from_this<CallLock> {
 public:
  CallLock();
  CallLock(const CallLock&) = delete;
  CallLock& operator=(const CallLock&) = delete;
  ~CallLock();

  void lock() {
    if (owner_ == kNobody) [[likely]] {
      owner_ = PyThread_get_thread_ident();
    } else {
      wait(-1);
    }
  }
  void unlock() {
    owner_ = kNobody;
    if (!waiters_.empty()) [[unlikely]] {
      hand_over();
    }
  }
  // Whether this is a forked child, and a thread that it lacks was in the middle of a call.
  bool abandoned() const { return abandoned_; }

  // For os.register_at_fork: a fork waits for calls in other threads, so that the child gets whole interpreters.
  static void before_fork();
  static void after_fork(bool in_child);

 private:
  using Thread = decltype(PyThread_get_thread_ident());
  static constexpr Thread kNobody = 0;

  struct Waiter {
    Thread thread;
    PyThread_type_lock turn;
  };

  // False if the time runs out first; a negative time never does.
  bool wait(PY_TIMEOUT_T microseconds);
  void hand_over();

  Thread owner_ = kNobody;
  std::vector<Waiter> waiters_;
  bool abandoned_ = false;
};

}  // namespace fastlite::bindings
